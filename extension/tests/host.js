// Calls an extension as Argo CD's UI does. Like that, it has no error boundary around a status item.
import React from "react";
import { render } from "render";

const views = {};
window.React = React;
window.extensionsAPI = {
  registerStatusPanelExtension: (item, _title, id, flyout) => Object.assign(views, { item, id, flyout }),
  registerResourceExtension: (tab) => Object.assign(views, { tab }),
  registerSystemLevelExtension: (page, _title, path) => {
    // Argo CD listens for this only once its first component exists.
    if (!document.querySelector("main")) return;
    Object.assign(views, { page, path });
    draw();
  },
};

async function content() {
  const [, , section, , name] = location.pathname.split("/");
  if (`/${section}` === views.path) return [[views.page]];
  if (section !== "applications" || !name) return [];
  const query = new URLSearchParams(location.search);
  const { application, objects } = await (await fetch(`host/${name}`)).json();
  const openFlyout = () => {
    history.pushState(null, "", `${location.pathname}?extension=${views.id}`);
    draw();
  };
  const shown = [[views.item, { application, openFlyout }]];
  if (query.get("extension") === views.id) shown.push([views.flyout, { application }]);
  if (query.has("node")) {
    const [, kind, , object] = query.get("node").split("/");
    shown.push([views.tab, { application, resource: JSON.parse(objects[`${kind}/${object}`].manifest) }]);
  }
  return shown;
}

async function draw() {
  const children = (await content()).map(([view, props]) => React.createElement(view, props));
  render(
    React.createElement("main", null, React.createElement("h1", null, `React ${React.version}`), ...children),
  );
}

// Tests call it for a change of the Application or its tree.
window.draw = draw;
addEventListener("load", draw);
addEventListener("popstate", draw);
