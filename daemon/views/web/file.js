// Shows the profile that a saved page carries.
"use strict";

viewer.load(JSON.parse(byId("profile", HTMLScriptElement).text));
