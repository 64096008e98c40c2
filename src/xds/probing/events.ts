import type { Variant } from "../../wire/discovery.ts";
import type { Request, Response } from "../core/messages.ts";
import type { StreamEvent } from "../stage.ts";
import type { Absentee, ProbeResult } from "./prober.ts";
import type { Scope } from "./scope.ts";
import type { CallCounts, Reading, SocketState } from "./traffic.ts";

/** A reading is absent if it failed. */
export type ProbingEvent =
  | { readonly kind: "streamOpened"; readonly variant: Variant }
  | StreamEvent
  | { readonly kind: "scope"; readonly scope: Scope; readonly remembered?: readonly Absentee[] }
  | { readonly kind: "tick" }
  | { readonly kind: "probed"; readonly address: string; readonly result: ProbeResult }
  | { readonly kind: "sockets"; readonly reading?: Reading<SocketState> }
  | { readonly kind: "counters"; readonly reading?: Reading<CallCounts> };

export interface SocketQuery {
  readonly ipv4: boolean;
  readonly ipv6: boolean;
  /** Also the connections that are well. */
  readonly withOpen: boolean;
}

export type Change = "out" | "out-for-good" | "back" | "restored";

export type ProbingEffect =
  | { readonly kind: "toSession"; readonly request: Request }
  | { readonly kind: "toEnvoy"; readonly response: Response; readonly nonce: string }
  | { readonly kind: "probe"; readonly address: string }
  | ({ readonly kind: "readSockets" } & SocketQuery)
  | { readonly kind: "readCounters" }
  /** `restored`: it is no longer probed, and has whatever health the control plane gives it. */
  | { readonly kind: "changed"; readonly change: Change; readonly addresses: readonly string[] }
  | { readonly kind: "rejected"; readonly message: string };
