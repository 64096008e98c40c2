import type { EventKind } from "../../base/runtime.ts";
import type { SnapshotKey } from "../../snapshot/snapshot.ts";
import type { GuardBase } from "../../snapshot/store.ts";
import type { Counter, Effect } from "./events.ts";
import type { OutageLog } from "./outage-log.ts";

export interface SessionOptions {
  readonly key: SnapshotKey;
  /** A gRPC library, which asks for listeners and clusters by name and has no boot to finish. */
  readonly proxyless: boolean;
  /** The control plane, then its fallbacks. */
  readonly addresses: readonly string[];
  /** Which of NDS and PCDS the agent wants. */
  readonly agentTypes: readonly string[];
  readonly rewritesExtensions: boolean;
  readonly guard: { readonly mode: "off" | "report" | "hold"; readonly holdMs: number };
  /** Absent for a client that is not this agent's workload. */
  readonly outageLog?: OutageLog;
  // The three things that the core may look up. None of them waits or changes anything.
  readonly random: () => number;
  readonly guardBase: (atMs: number) => GuardBase | undefined;
  /** Whether the current dial has got as far as a TCP connection. */
  readonly reached: () => boolean;
}

export interface Time {
  /** Never steps. Every deadline is in this time. */
  readonly nowMs: number;
  /** For what is saved. */
  readonly wallMs: number;
}

/** The handling of one event: its time going in, and its effects and next wake-up coming out. */
export class Step implements Time {
  nowMs = 0;
  wallMs = 0;
  effects: Effect[] = [];
  wakeAtMs = Infinity;

  begin({ nowMs, wallMs }: Time): void {
    this.nowMs = nowMs;
    this.wallMs = wallMs;
    this.effects = [];
  }

  /**
   * Whether the time has come. If not, the session is woken when it has. Each step asks afresh about every deadline
   * that still matters, so there are no timers to cancel.
   */
  due(atMs: number): boolean {
    if (atMs > this.nowMs) this.wakeAtMs = Math.min(this.wakeAtMs, atMs);
    return atMs <= this.nowMs;
  }

  emit(effect: Effect): void {
    this.effects.push(effect);
  }

  /** With `event`, the message also goes into the history. */
  log(level: "info" | "warn", message: string, event?: EventKind): void {
    this.emit({ kind: "log", level, message, event });
  }

  count(counter: Counter, label: string): void {
    this.emit({ kind: "count", counter, label });
  }
}
