import type { Cancel } from "../../base/clock.ts";
import type { Logger } from "../../base/log.ts";
import type { Runtime } from "../../base/runtime.ts";
import type { ProbingConfig } from "../../config/areas/endpoint-probes.ts";
import type { StateLocations } from "../../state/locations.ts";
import type { ProbingStatus, XdsStatus } from "../../wire/agent-status.ts";
import type { ClientStream } from "../client-stream.ts";
import { StagedStream, type Stage } from "../stage.ts";
import type { ProbingEffect, ProbingEvent } from "./events.ts";
import { AbsenteeMemory } from "./memory.ts";
import { probe, readCounters, readSockets } from "./observe.ts";
import { Probing } from "./probing.ts";
import { declareProbingMetrics, describeChange, statusOf, type ProbingCounts } from "./report.ts";
import { scopeOf, type Scope } from "./scope.ts";

/** Gives the probing machine its stream, its sockets and its timer. */
export class ProbingStage implements Stage {
  /** Absent once stopped. */
  private probing: Probing | undefined;
  private stream: StagedStream | undefined;
  private readonly queue: ProbingEvent[] = [];
  private timer: { readonly atMs: number; readonly cancel: Cancel } | undefined;
  private readonly stopping = new AbortController();
  private readonly memory: AbsenteeMemory;
  private readonly counts: ProbingCounts;
  private readonly log: Logger;
  private readonly config: ProbingConfig;
  private readonly runtime: Runtime;

  constructor(config: ProbingConfig, locations: StateLocations, runtime: Runtime) {
    this.config = config;
    this.runtime = runtime;
    this.log = runtime.logging("xdsproxy");
    this.probing = new Probing({ ownAddresses: config.ownAddresses, random: runtime.random });
    this.memory = new AbsenteeMemory(locations, runtime.clock);
    this.counts = declareProbingMetrics(runtime.metrics, () => this.ownStatus());
  }

  wrap(client: ClientStream): ClientStream {
    if (!this.probing) return client;
    this.stream = new StagedStream(client, (event) => this.dispatch(event));
    this.dispatch({ kind: "streamOpened", variant: client.variant });
    return this.stream;
  }

  sessionChanged(status: XdsStatus, overruled: Scope["held"]): void {
    const scope = scopeOf(status, overruled);
    if (!scope) return;
    // The age is rounded to seconds.
    const remembered = scope.isOutage ? this.memory.recall((status.config.ageSeconds + 1) * 1000) : [];
    this.dispatch({ kind: "scope", scope, remembered });
    if (!this.probing?.prober) this.memory.save([]);
  }

  status(status: XdsStatus): XdsStatus {
    return { ...status, probing: this.ownStatus() };
  }

  stop(): void {
    this.probing = undefined;
    this.timer?.cancel();
    this.stopping.abort();
  }

  private ownStatus(): ProbingStatus | undefined {
    const { clock } = this.runtime;
    return this.probing && statusOf(this.probing, clock.monotonicMs(), clock.wallMs());
  }

  /** An effect may cause an event at once, which then waits its turn. */
  private dispatch(event: ProbingEvent): void {
    if (!this.probing || this.queue.push(event) > 1) return;
    try {
      for (let next = this.queue[0]; next && this.probing; next = this.queue[0]) {
        for (const effect of this.probing.handle(next, this.runtime.clock.monotonicMs())) this.perform(effect);
        this.queue.shift();
      }
      this.wakeAt(this.probing?.wakeAtMs ?? Infinity);
    } catch (error) {
      this.giveUp(error);
    }
  }

  /** After a bug of ours, Envoy reconnects without this stage. The control plane then sends all endpoints again. */
  private giveUp(error: unknown): void {
    this.log.error(`endpoint probes are off until a restart: ${error instanceof Error ? error.stack : String(error)}`);
    this.stop();
    this.stream?.close();
  }

  private wakeAt(atMs: number): void {
    if (atMs === (this.timer?.atMs ?? Infinity)) return;
    this.timer?.cancel();
    this.timer = undefined;
    if (atMs === Infinity) return;
    const { clock } = this.runtime;
    const cancel = clock.after(Math.ceil(atMs - clock.monotonicMs()) + 1, () => {
      this.timer = undefined;
      this.dispatch({ kind: "tick" });
    });
    this.timer = { atMs, cancel };
  }

  private perform(effect: ProbingEffect): void {
    switch (effect.kind) {
      case "toSession":
        return this.stream?.toSession(effect.request);
      case "toEnvoy":
        return this.stream?.toEnvoy(effect.response, effect.nonce);
      case "probe":
        return probe(effect.address, this.runtime.clock, (result) => {
          this.counts.probes[result]++;
          this.dispatch({ kind: "probed", address: effect.address, result });
        });
      case "readSockets":
        return void readSockets(effect).then((reading) => this.dispatch({ kind: "sockets", reading }));
      case "readCounters":
        return void readCounters(this.config.admin, this.stopping.signal).then((reading) => {
          this.dispatch({ kind: "counters", reading });
        });
      case "changed":
        return this.announce(effect);
      case "rejected":
        return this.log.warn(`Envoy rejected endpoints as probes had marked them: ${effect.message}`);
    }
  }

  private announce({ change, addresses }: ProbingEffect & { kind: "changed" }): void {
    const message = describeChange(change, addresses);
    const isOut = change === "out" || change === "out-for-good";
    if (change === "out") this.counts.takenOut += addresses.length;
    this.log[isOut ? "warn" : "info"](message);
    this.runtime.recordEvent(isOut ? "endpoints-out" : "endpoints-back", message);
    this.memory.save(this.probing?.absences.list() ?? []);
  }
}
