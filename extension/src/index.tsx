// Argo CD runs this with every page. It only registers the views: nothing is fetched or started yet.
import { FLYOUT_ID, whenDrawn } from "./host";
import style from "./style.css";
import { Flyout } from "./views/ApplicationFindings";
import { guarded } from "./views/guarded";
import { Overview } from "./views/Overview";
import { ResourceTab } from "./views/ResourceTab";
import { StatusItem } from "./views/StatusItem";

const TITLE = "Hidden Drift";
const ICON = "fa-eye-slash";

document.head.append(Object.assign(document.createElement("style"), { textContent: style }));

const api = window.extensionsAPI;
api.registerStatusPanelExtension(guarded(StatusItem), TITLE, FLYOUT_ID, guarded(Flyout));
// Unlike `*`, `**` also matches the core group, whose name is empty.
api.registerResourceExtension(guarded(ResourceTab), "**", "*", TITLE.toUpperCase(), { icon: `fa ${ICON}` });
whenDrawn(() => api.registerSystemLevelExtension(guarded(Overview), TITLE, "/hidden-drift", ICON));
