// What Argo CD's page gives an extension, and the ways around that page.
import type * as React from "react";

/** Any object of Kubernetes. The page reads little of it, and passes the whole to the judge. */
export interface Manifest {
  apiVersion?: string;
  kind?: string;
  metadata: { name: string; namespace?: string; uid?: string; resourceVersion?: string };
}

export interface Application extends Manifest {
  spec: { project: string };
}

export interface ApplicationProps {
  application: Application;
}

export interface StatusProps extends ApplicationProps {
  openFlyout: () => void;
}

export interface ResourceProps extends ApplicationProps {
  resource: Manifest;
}

declare global {
  interface Window {
    extensionsAPI: {
      registerStatusPanelExtension(
        item: React.ComponentType<StatusProps>,
        title: string,
        id: string,
        flyout: React.ComponentType<ApplicationProps>,
      ): void;
      registerResourceExtension(
        tab: React.ComponentType<ResourceProps>,
        group: string,
        kind: string,
        title: string,
        options: { icon: string },
      ): void;
      registerSystemLevelExtension(
        page: React.ComponentType,
        title: string,
        path: string,
        icon: string,
      ): void;
    };
    /** argocd-extension-installer makes it from `EXTENSION_JS_VARS`. */
    DRIFTLOCK_VARS?: { MAX_AGE?: string };
  }
}

export const FLYOUT_ID = "driftlock";

/** Argo CD puts its root path into the page's `<base>`. */
export function urlOf(path: string[], query: Record<string, string> = {}): string {
  const url = new URL(path.map(encodeURIComponent).join("/"), document.baseURI);
  url.search = new URLSearchParams(query).toString();
  return url.href;
}

export function applicationUrl(name: string, namespace = "", query: Record<string, string> = {}): string {
  return urlOf(["applications", namespace, name], query);
}

/** As in the `node` parameter of Argo CD's URLs. */
export function keyOf({ apiVersion = "", kind, metadata }: Manifest): string {
  return [groupAndVersion(apiVersion).group, kind, metadata.namespace, metadata.name].join("/");
}

export function groupAndVersion(apiVersion: string): { group: string; version: string } {
  const [version = "", group = ""] = apiVersion.split("/").reverse();
  return { group, version };
}

/** Follows a link without loading the page anew. Argo CD's router listens to the history. */
export function follow(event: React.MouseEvent<HTMLAnchorElement>): void {
  if (event.button !== 0 || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  history.pushState(null, "", event.currentTarget.href);
  dispatchEvent(new PopStateEvent("popstate", { state: null }));
}

/** Argo CD 3.5 loses a sidebar page that is registered before React has drawn anything. */
export function whenDrawn(work: () => void): void {
  const root = document.getElementById("app");
  if (!root || root.hasChildNodes()) {
    work();
    return;
  }
  new MutationObserver((_, observer) => {
    observer.disconnect();
    work();
  }).observe(root, { childList: true });
}
