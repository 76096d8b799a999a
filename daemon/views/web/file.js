// Shows the profile that a saved page carries.
"use strict";

/** @type {ProfileData} */
const savedProfile = JSON.parse(byId("profile", HTMLScriptElement).text);

Viewer.entitle(savedProfile.title);
viewer.filters.usualKeys = savedProfile.by;
viewer.load(savedProfile);
