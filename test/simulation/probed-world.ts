import assert from "node:assert/strict";
import { EDS } from "../../src/wire/type-urls.ts";
import { servingEndpoints } from "../../src/xds/codec/assignment.ts";
import { scopeOf } from "../../src/xds/probing/scope.ts";
import { Probing } from "../../src/xds/probing/probing.ts";
import { APP_PORT } from "../support/backends.ts";
import { decode } from "./resources.ts";
import { Pipe } from "./time.ts";
import { World } from "./world.ts";

/** The Pods that an assignment was made with, and that get no calls by its bytes. */
export function takenOutOf({ body }) {
  const { pods = [] } = decode(body);
  const serving = pods.length > 0 ? servingEndpoints(body) : [];
  return pods.filter((ip) => !serving.includes(`${ip}:${APP_PORT}`));
}

/** The probing stage, wired as the agent wires it, between the session and a network of Pods that all get calls. */
class Stage {
  probing;
  /** Those of the current stream. */
  toSession = undefined;
  toEnvoy = undefined;
  #wakeAtMs = Infinity;

  constructor(world) {
    this.world = world;
    this.probing = new Probing({ ownAddresses: ["10.0.0.1"], random: world.random });
  }

  dispatch(event) {
    const { schedule } = this.world;
    for (const effect of this.probing.handle(event, schedule.nowMs)) this.#perform(effect);
    const { wakeAtMs } = this.probing;
    if (wakeAtMs === this.#wakeAtMs) return;
    this.#wakeAtMs = wakeAtMs;
    if (wakeAtMs < Infinity) this.#later(wakeAtMs - schedule.nowMs + 1, { kind: "tick" });
  }

  #later(delayMs, event) {
    this.world.schedule.after(delayMs, () => this.world.stage === this && this.dispatch(event));
  }

  #perform(effect) {
    const { world } = this;
    const read = (kind, valueOf) => {
      const endpoints = new Map([...world.pods].map((ip) => [`${ip}:${APP_PORT}`, valueOf(world.gone.has(ip))]));
      this.#later(5, { kind, reading: { endpoints, cost: 1 } });
    };
    if (/^(probe|read)/.test(effect.kind))
      assert(world.status.config.source !== "live", "Probes: work under live config");
    switch (effect.kind) {
      case "toSession":
        assert(!effect.request.nonce?.startsWith("probes-"), "Probes: the session heard of a push of the stage's");
        return this.toSession(effect.request);
      case "toEnvoy":
        return this.toEnvoy(effect.response, effect.nonce);
      case "probe": {
        const [delayMs, result] = world.gone.has(effect.address) ? [1000, "missed"] : [1, "answered"];
        return this.#later(delayMs, { kind: "probed", address: effect.address, result });
      }
      case "readSockets":
        return read("sockets", (isGone) => (isGone ? "stalled" : "open"));
      case "readCounters":
        return read("counters", () => ({ begun: 0, served: 0, failedConnections: 0 }));
    }
  }
}

/** A world whose Envoy is behind the probing stage. */
export class ProbedWorld extends World {
  /** Every address that there has been a Pod at, and those that drop all packets now. */
  pods = new Set();
  gone = new Set();
  everGone = new Set();
  /** By cluster, the Pods that Envoy has been told to leave out. */
  #takenOut = new WeakMap();

  /** Of the clusters that Envoy has. */
  get takenOut() {
    const all = [...(this.#takenOut.get(this.envoy) ?? [])];
    return Object.fromEntries(all.filter(([name, ips]) => ips.length > 0 && this.envoy.clusters.get(name)?.endpoints));
  }

  startAgent() {
    this.endStream();
    super.startAgent();
    this.stage = new Stage(this);
  }

  /** The stage is in the agent, so the delays of Envoy's socket are between it and Envoy. */
  connect(receive) {
    const send = super.connect(
      (response, nonce) => this.stage.dispatch({ kind: "response", response, nonce }),
      () => 0,
    );
    const { stage } = this;
    const [up, down] = (this.pipes = [0, 1].map(() => new Pipe(this.schedule, () => this.socketDelayMs())));
    let latestNotes;
    stage.toSession = (request) => send(request, latestNotes);
    stage.toEnvoy = (response, nonce) => down.send(() => this.#deliver(response, nonce, receive));
    stage.dispatch({ kind: "streamOpened", variant: this.variant });
    return (request, notes) => {
      up.send(() => {
        latestNotes = notes;
        stage.dispatch({ kind: "request", request });
      });
    };
  }

  disconnect() {
    this.endStream();
    super.disconnect();
  }

  dispatch(event) {
    const { situation } = this.session;
    super.dispatch(event);
    if (situation === this.session.situation) return;
    const scope = scopeOf(this.status, this.session.overruledEndpoints);
    if (scope) this.stage.dispatch({ kind: "scope", scope });
  }

  #deliver(response, nonce, receive) {
    const { envoy } = this;
    const resources = response.typeUrl === EDS ? [...response.resources] : [];
    for (const [name, resource] of nonce.startsWith("probes-") ? resources : []) {
      assert(
        takenOutOf(resource).every((ip) => this.everGone.has(ip)),
        "Probes: a Pod that always answered is out",
      );
      assert(!envoy.clusters.get(name)?.warming, "Probes: old endpoints ended the warming of a cluster");
    }
    receive(response, nonce);
    if (!this.#takenOut.has(envoy)) this.#takenOut.set(envoy, new Map());
    for (const [name, resource] of resources) {
      if (envoy.clusters.get(name)?.endpoints?.revision === decode(resource.body).revision) {
        this.#takenOut.get(envoy).set(name, takenOutOf(resource));
      }
    }
  }

  /** Also called by the constructor of `World`, before this class has its private members. */
  endStream() {
    if (!this.pipes) return;
    for (const pipe of this.pipes) pipe.broken = true;
    this.pipes = undefined;
    this.stage.dispatch({ kind: "disconnected" });
  }
}
