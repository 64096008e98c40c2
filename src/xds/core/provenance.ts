import type { Hold } from "./holds.ts";
import type { Saved } from "./saved.ts";
import type { Time } from "./step.ts";

/** Where the client's config came from, for the times when it is neither live nor held. */
export class Provenance {
  source: "none" | "stale" | "saved" = "none";
  /** In wall time. */
  confirmedAtMs = 0;

  reset(): void {
    this.source = "none";
  }

  /** Says whether the client has config that it did not get from this agent. */
  connected(booted: boolean, saved: Saved, { wallMs }: Time): boolean {
    if (!booted) this.reset();
    if (!booted || this.source !== "none") return false;
    this.source = "stale";
    this.confirmedAtMs = saved.confirmedAtMs || wallMs;
    return true;
  }

  wentStale({ wallMs }: Time): void {
    this.source = "stale";
    this.confirmedAtMs = wallMs;
  }

  replayed({ confirmedAtMs }: Saved): void {
    this.source = "saved";
    this.confirmedAtMs = confirmedAtMs;
  }

  released({ sinceMs }: Hold): void {
    this.source = "saved";
    this.confirmedAtMs = sinceMs;
  }
}
