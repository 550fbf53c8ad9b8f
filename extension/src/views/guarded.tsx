import * as React from "react";
import { Icon } from "./parts";

/** React removes the whole page for a fault in a view, unless a boundary like this stops it. */
export function guarded<Props extends object>(View: React.ComponentType<Props>): React.ComponentType<Props> {
  return class extends React.Component<Props, { hasFailed: boolean }> {
    state = { hasFailed: false };

    static getDerivedStateFromError() {
      return { hasFailed: true };
    }

    render() {
      if (!this.state.hasFailed) return <View {...this.props} />;
      return (
        <div className="driftlock driftlock-fault" role="alert">
          <Icon tone="error" /> Hidden drift cannot be shown.{" "}
          <button
            type="button"
            className="driftlock-link"
            onClick={() => this.setState({ hasFailed: false })}
          >
            Try again
          </button>
        </div>
      );
    }
  };
}
