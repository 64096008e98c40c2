import { Checkpointer } from "./checkpointer.ts";
import { Guard } from "./guard.ts";
import { Holds } from "./holds.ts";
import type { Parts } from "./parts.ts";
import { Replay } from "./replay.ts";

/** What a session does beyond relaying. They share its parts, and never call each other. */
export interface Policies {
  readonly checkpointer: Checkpointer;
  readonly replay: Replay;
  readonly guard: Guard;
  readonly holds: Holds;
}

export function createPolicies(parts: Parts): Policies {
  return {
    checkpointer: new Checkpointer(parts),
    replay: new Replay(parts),
    guard: new Guard(parts),
    holds: new Holds(parts),
  };
}
