import type { SocketListener } from "../base/unix-socket.ts";
import type { SnapshotStore } from "../snapshot/store.ts";
import type { StateLocations } from "../state/locations.ts";
import type { ExtensionRewriter } from "../wire/extension-rewriter.ts";
import type { CredentialSource } from "../wire/link.ts";
import type { OnDemandStage } from "./on-demand/index.ts";

/** What the ADS proxy uses of the rest of the agent. */
export interface XdsLinks {
  /** The XDS socket, which is bound before Envoy starts. */
  readonly listener: SocketListener;
  readonly store: SnapshotStore;
  readonly locations: StateLocations;
  readonly credentials: CredentialSource;
  readonly extensions?: ExtensionRewriter;
  readonly onDemand?: OnDemandStage;
  /** Given only if the DNS proxy runs. Throwing NACKs the table. */
  readonly onNameTable?: (body: Uint8Array, origin: "live" | "saved") => void;
  /** Called only with `PROXY_CONFIG_XDS_AGENT`. Throwing NACKs the bundle. */
  readonly onTrustBundle?: (body: Uint8Array) => void;
  /** A client has been sent the whole of a response. */
  readonly onAnswered?: () => void;
  /** With the size of each response from a control plane. */
  readonly onResponse?: (bytes: number) => void;
  /** A stream has delivered its first response. */
  readonly onConnected: () => void;
}

/** The part of the store that one session loads from and saves to. */
export type SessionStore = Pick<
  SnapshotStore,
  "load" | "markBehind" | "clearMark" | "saveSnapshot" | "saveOverlay" | "confirm" | "setAside"
>;
