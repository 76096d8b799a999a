// The processes that the OOM killer has killed in the time of a profile.
"use strict";

/**
 * @typedef {object} KillData
 * @property {number} time_ms
 * @property {number} pid
 * @property {string} comm
 * @property {string} service
 * @property {string} victim in words, like the next two
 * @property {string} cause
 * @property {string} memory
 * @property {LeadData[]} stacks the windows that have its memory by stack
 */

/** @typedef {{profile: string, since_ms: number, until_ms: number, command: string}} LeadData */

/** @typedef {{leftOut: number, items: KillData[]}} KillsData */

/** Whether the chosen service and process take it in. @param {KillData} kill */
function killIsChosen({ service, comm, pid }) {
  const [byService, byProcess] = LEVELS.map(choiceRead);
  return (
    (byService.name ?? service) === service &&
    (byProcess.name ?? comm) === comm &&
    (byProcess.id || pid) === pid
  );
}

/**
 * A saved page has no daemon to ask, so it gives the command.
 * @param {KillData} kill
 * @param {LeadData} lead
 */
function leadElement({ comm, pid }, { profile, since_ms, until_ms, command }) {
  if (!document.getElementById("history")) return element("code", "", command);
  const link = element("a", "", `Its ${profile} stacks`);
  const keys = new URLSearchParams({ profile, since: `${since_ms}`, until: `${until_ms}` });
  for (const term of selectionTerms([ANY, { name: comm, id: pid }])) keys.append("select", term);
  link.href = `#${keys}`;
  return link;
}

/** Lists the latest first. @param {KillsData | undefined} kills */
function killsShow(kills) {
  const section = byId("kills", HTMLElement);
  const rows = (kills?.items ?? []).filter(killIsChosen).map((kill) => {
    const leads = kill.stacks.flatMap((lead) => [" ", leadElement(kill, lead)]);
    const text = ` ${sentence(kill.cause)} ${sentence(kill.memory)}`;
    return element(
      "tr",
      "",
      element("td", "more", timeParts(kill.time_ms).join(" ")),
      element("td", "path", element("b", "", `${kill.victim}.`), text, ...leads),
    );
  });
  const rest = kills?.leftOut ? `, and ${kills.leftOut} of all processes are left out` : "";
  section.hidden = !rows.length;
  section.replaceChildren();
  if (rows.length)
    section.append(
      element(
        "table",
        "",
        element("caption", "", `OOM kills: ${rows.length}${rest}`),
        element("tbody", "", ...rows.reverse()),
      ),
    );
}
