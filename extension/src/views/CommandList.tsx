// The commands for one finding, to copy. The extension itself changes nothing.
import * as React from "react";
import type { Commands } from "../judge";
import { Fold } from "./parts";

export function CommandList({ commands: { adopt, fix, notes } }: { commands: Commands }) {
  if (!adopt && !fix && notes.length === 0) return null;
  return (
    <Fold title="Keep or remove" className="driftlock-commands">
      {adopt && <Command purpose="Keep it in Git" name="adopt" text={adopt} />}
      {fix && <Command purpose="Remove it" name="fix" text={fix} />}
      {notes.map((note) => (
        <p key={note}>{note}</p>
      ))}
    </Fold>
  );
}

function Command({ purpose, name, text }: { purpose: string; name: string; text: string }) {
  const code = React.useRef<HTMLElement>(null);
  const [label, setLabel] = React.useState("Copy");
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      setLabel("Copied");
    } catch {
      // Over plain HTTP there is no `navigator.clipboard`.
      if (code.current) getSelection()?.selectAllChildren(code.current);
      setLabel(document.execCommand("copy") ? "Copied" : "Selected");
    }
  };
  return (
    <div className="driftlock-command">
      <span>{purpose}</span>
      <code ref={code}>
        {text.split(/(?<= )(?=--)/).map((flag, position) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: a user's path may hold the same words twice.
          <span key={position}>{flag}</span>
        ))}
      </code>
      <button
        type="button"
        className="argo-button argo-button--base"
        aria-label={`${label}: the ${name} command`}
        aria-live="polite"
        onClick={copy}
        onBlur={() => setLabel("Copy")}
      >
        {label}
      </button>
    </div>
  );
}
