import type { HostPort } from "../../base/address.ts";
import { isLinkLocal, isLoopback } from "../../config/addresses.ts";
import type { Request } from "../core/messages.ts";
import { Absences } from "./absences.ts";
import { probeableEndpoints } from "../codec/assignment.ts";
import { Editor } from "./editor.ts";
import type { ProbingEffect, ProbingEvent } from "./events.ts";
import { Pace } from "./pace.ts";
import { Prober, type Absentee } from "./prober.ts";
import type { Scope } from "./scope.ts";

/** A routine reconnect is over by then. The random parts keep a fleet that lost istiod at once out of step. */
const START_DELAY_MS = { least: 1000, spread: 500 };
const TICK_MS = { least: 150, spread: 150 };
/** A timer that is this late means that the agent, and so perhaps its whole node, is short of CPU. */
const STARVED_LATENESS_MS = 500;
const STARVED_FOR_MS = 2000;
/** Reading a large mesh's endpoints in one go would hold up DNS. */
const ASSIGNMENT_BYTES_PER_TICK = 256 * 1024;
const SOCKET_CPU_MS_PER_SECOND = 4;
const COUNTER_BYTES_PER_SECOND = 200_000;
/** Envoy builds `/clusters` whole in memory, at about 2 kB for each endpoint. */
const MAX_ENDPOINTS_FOR_COUNTERS = 10_000;
/** An edit sends a whole assignment again, so a run of them is gathered. */
const LEAST_EDIT_GAP_MS = 250;

export interface ProbingOptions {
  /** The workload's IP addresses, its main one first. */
  readonly ownAddresses: readonly string[];
  readonly random: () => number;
}

/**
 * The stage's decisions (docs/endpoint-probes.md). It does no I/O: events and time go in, and effects come out. While
 * there is nothing to probe, it only notes what Envoy is sent, and asks for no timer.
 */
export class Probing {
  readonly absences = new Absences();
  /** Present while there is something to probe. */
  prober: Prober | undefined;
  /** When the next `tick` is due. */
  wakeAtMs = Infinity;
  private readonly editor = new Editor();
  private readonly unread = new Set<string>();
  private readonly sockets = new Pace(SOCKET_CPU_MS_PER_SECOND);
  private readonly counters = new Pace(COUNTER_BYTES_PER_SECOND);
  private starvedUntilMs = -Infinity;
  private editedAtMs = -Infinity;
  private effects: ProbingEffect[] = [];
  private readonly options: ProbingOptions;

  constructor(options: ProbingOptions) {
    this.options = options;
  }

  isStarved(nowMs: number): boolean {
    return nowMs < this.starvedUntilMs;
  }

  handle(event: ProbingEvent, nowMs: number): ProbingEffect[] {
    this.effects = [];
    if (nowMs > this.wakeAtMs + STARVED_LATENESS_MS) this.starvedUntilMs = nowMs + STARVED_FOR_MS;
    this.apply(event, nowMs);
    if (nowMs >= this.editedAtMs + LEAST_EDIT_GAP_MS) this.passOnHealth(nowMs);
    const push = this.editor.nextPush();
    if (push) this.effects.push({ kind: "toEnvoy", response: push, nonce: push.nonce });
    return this.effects;
  }

  private apply(event: ProbingEvent, nowMs: number): void {
    switch (event.kind) {
      case "streamOpened":
        return this.editor.streamOpened(event.variant);
      case "disconnected":
        return this.editor.streamEnded();
      case "request":
        return this.hear(event.request);
      case "response":
        this.editor.noteResponse(event.response, event.nonce);
        return void this.effects.push({ ...event, kind: "toEnvoy" });
      case "scope":
        return this.setScope(event.scope, event.remembered ?? [], nowMs);
      case "tick":
        return this.tick(nowMs);
      case "probed": {
        const isDoubtful = event.result === "missed" && this.isStarved(nowMs);
        this.prober?.noteResult(event.address, isDoubtful ? "void" : event.result, nowMs);
        // The second probe follows a time-out at once.
        return event.result === "missed" ? this.beginProbes(nowMs) : undefined;
      }
      case "sockets":
        this.sockets.end(event.reading?.cost);
        return event.reading && this.prober?.noteSockets(event.reading);
      case "counters":
        this.counters.end(event.reading?.cost);
        return event.reading && this.prober?.noteCounters(event.reading, this.counters.askedAtMs);
    }
  }

  private hear(heard: Request): void {
    const { request, accepted = [], rejection } = this.editor.hear(heard);
    if (request) this.effects.push({ kind: "toSession", request });
    if (rejection !== undefined) this.effects.push({ kind: "rejected", message: rejection });
    if (this.prober) this.noteAssignments(this.prober, accepted);
  }

  private noteAssignments(prober: Prober, names: Iterable<string>): void {
    for (const name of names) this.unread.add(name);
    // A starting Envoy thus hears who is out before it has listeners.
    if (prober.remembersAny) this.readAssignments(prober, Infinity);
  }

  private setScope(scope: Scope, remembered: readonly Absentee[], nowMs: number): void {
    if (!scope.isOutage && scope.held.size === 0) return this.stop();
    if (!this.prober) {
      this.prober = new Prober(remembered);
      this.noteAssignments(this.prober, this.editor.assignments.keys());
      this.wakeAtMs = nowMs + this.jittered(START_DELAY_MS);
    }
    this.prober.roster.setScope(scope);
  }

  private stop(): void {
    this.prober = undefined;
    this.wakeAtMs = Infinity;
    this.unread.clear();
    this.editor.restoreAll();
    this.effects.push(...this.absences.clear());
  }

  private tick(nowMs: number): void {
    const { prober } = this;
    if (!prober || nowMs < this.wakeAtMs) return;
    this.wakeAtMs = nowMs + this.jittered(TICK_MS);
    this.readAssignments(prober, ASSIGNMENT_BYTES_PER_TICK);
    if (this.unread.size === 0 && prober.roster.endpointCount > 0) this.beginReadings(prober, nowMs);
    this.beginProbes(nowMs);
  }

  /** In a small mesh, Envoy's counters and the probes themselves see everything, until some host is in doubt. */
  private beginReadings({ roster, needsHints }: Prober, nowMs: number): void {
    const hasCounters = roster.endpointCount <= MAX_ENDPOINTS_FOR_COUNTERS;
    if (hasCounters && this.counters.begin(nowMs)) this.effects.push({ kind: "readCounters" });
    if ((needsHints || !this.counters.isBrisk) && this.sockets.begin(nowMs)) {
      this.effects.push({ kind: "readSockets", ...roster.families, withOpen: !hasCounters });
    }
  }

  private readAssignments(prober: Prober, mostBytes: number): void {
    let bytes = 0;
    for (const name of this.unread) {
      if (bytes > mostBytes) return;
      this.unread.delete(name);
      const body = this.editor.assignments.get(name)?.body ?? new Uint8Array();
      bytes += body.length;
      prober.setEndpoints(
        name,
        probeableEndpoints(body).filter((endpoint) => this.mayProbe(endpoint)),
      );
    }
  }

  /** A workload always reaches itself, which proves nothing. One that lives on loopback has no other network. */
  private mayProbe({ host }: HostPort): boolean {
    const { ownAddresses } = this.options;
    if (ownAddresses.includes(host) || isLinkLocal(host)) return false;
    return isLoopback(host) || !isLoopback(ownAddresses[0] ?? "");
  }

  private beginProbes(nowMs: number): void {
    for (const address of this.prober?.begin(nowMs) ?? []) this.effects.push({ kind: "probe", address });
  }

  private passOnHealth(nowMs: number): void {
    const { prober } = this;
    const changes = prober?.takeChanges();
    if (!prober || !changes?.size) return;
    for (const [name, hosts] of changes) this.editor.want(name, new Set(hosts.map(({ address }) => address)));
    const news = this.absences.update(changes, (address) => prober.roster.hosts.has(address));
    if (news.length > 0) this.editedAtMs = nowMs;
    this.effects.push(...news);
  }

  private jittered({ least, spread }: { least: number; spread: number }): number {
    return least + this.options.random() * spread;
  }
}
