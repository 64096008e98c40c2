import type { EnvoyStatus } from "../wire/agent-status.ts";
import { sleep, type Cancel } from "../base/clock.ts";
import { formatDuration } from "../base/duration.ts";
import { AgentError, describeError, errorCode } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import type { Labels } from "../base/metrics.ts";
import type { Runtime } from "../base/runtime.ts";
import type { EnvoyConfig } from "../config/areas/envoy.ts";
import { EnvoyAdmin } from "./admin.ts";
import { describeCommand, explainFailedStart, explainSpawnError, launchEnvoy, type EnvoyProcess } from "./launch.ts";
import { OrphanGuard } from "./orphan-guard.ts";
import { begin, CHECK_TIMEOUT_MS, reportedSilence, RESTART_WINDOW_MS, step } from "./supervision.ts";
import type { Effect, Outcome, Supervision, SupervisionEvent } from "./supervision.ts";

/** Within the shortest time limit that the stock templates give kubelet's probe. */
export const READINESS_TIMEOUT_MS = 900;
/** How a check fails when Envoy does not answer. Any other error says nothing of Envoy. */
const SILENCE_CODES = ["ETIMEDOUT", "ECONNREFUSED", "ECONNRESET", "EPIPE"];

export interface EnvoyLinks {
  readonly bootstrapPath: string;
  /** Called for each process, before it can connect to anything. */
  onStarted(): void;
  onReady(): void;
  onExited(): void;
}

/** One Envoy process. An answer that comes after it has exited says nothing about the next one. */
interface Run {
  readonly process: EnvoyProcess;
  readonly admin: EnvoyAdmin;
  waitsFor: string;
  refreshing?: Promise<void>;
}

/** Carries out what `supervision.ts` decides. */
export class Supervisor {
  /** Resolves when Envoy is gone for good. Rejects with an {@link AgentError} if the agent must exit non-zero. */
  readonly done: Promise<void>;
  private readonly config: EnvoyConfig;
  private readonly links: EnvoyLinks;
  private readonly runtime: Runtime;
  private readonly log: Logger;
  private readonly guard: OrphanGuard;
  private readonly countRestart: (labels: Labels, amount?: number) => void;
  private state: Supervision;
  private run: Run | undefined;
  private spawnError: unknown;
  private drainCall = Promise.resolve();
  private cancelWake: Cancel | undefined;
  private settle: ((outcome: Outcome) => void) | undefined;

  constructor(config: EnvoyConfig, links: EnvoyLinks, runtime: Runtime) {
    this.config = config;
    this.links = links;
    this.runtime = runtime;
    this.log = runtime.logging("default");
    this.guard = new OrphanGuard(this.log);
    this.countRestart = runtime.metrics.counter({
      name: "holdfast_envoy_restarts_total",
      help: "Times that Envoy was restarted in place, because it crashed or because it was frozen.",
      labelNames: ["reason"],
    });
    for (const reason of ["crashed", "frozen"]) this.countRestart({ reason }, 0);
    runtime.metrics.gauge(
      {
        name: "holdfast_envoy_admin_silent_seconds",
        help: "For how long Envoy's admin port has not answered, from 10 seconds up. Otherwise 0.",
      },
      () => this.status().envoy.adminSilence?.seconds ?? 0,
    );
    this.done = new Promise<Outcome>((resolve) => (this.settle = resolve)).then((outcome) => this.conclude(outcome));
    // The owner may be busy starting other things when Envoy fails, and looks at `done` afterwards.
    this.done.catch(() => undefined);
    this.log.info(`starting Envoy: ${describeCommand(config, links.bootstrapPath)}`);
    const [state, effects] = begin(config.policy);
    this.state = state;
    for (const effect of effects) this.perform(effect);
  }

  status(): EnvoyStatus {
    const { restarts, lastExit } = this.state;
    const restartedAtMs = this.state.restartedAtMonotonicMs.at(-1);
    const secondsSinceRestart =
      restartedAtMs === undefined ? undefined : Math.round((this.runtime.clock.monotonicMs() - restartedAtMs) / 1000);
    const [state, blocker] = this.describe();
    const silence = reportedSilence(this.state);
    const adminSilence = silence && {
      seconds: Math.round(silence.silentMs / 1000),
      workersAnswer: silence.workersAnswer,
    };
    return {
      envoy: { state, restarts, lastExit, secondsSinceRestart, adminSilence },
      blockers: blocker ? [blocker] : [],
    };
  }

  /** Asks Envoy now, so that `status()` turns ready without waiting for the next check. Free once it is ready. */
  async refreshReadiness(): Promise<void> {
    const { run } = this;
    if (!run || this.state.phase.kind !== "alive" || this.isReady()) return;
    run.refreshing ??= this.check(run, CHECK_TIMEOUT_MS)
      .catch(() => undefined)
      .finally(() => (run.refreshing = undefined));
    // An answer that is too late for this probe is in time for the next.
    const answered = new AbortController();
    void run.refreshing.then(() => answered.abort());
    await sleep(this.runtime.clock, READINESS_TIMEOUT_MS, answered.signal);
  }

  /** A native sidecar's preStop hook: Envoy turns callers away but stays up, and readiness does not change. */
  drain(): Promise<void> {
    this.handle({ kind: "drain" });
    return this.drainCall;
  }

  /** What SIGTERM asks for: drain, wait, and then end Envoy. */
  terminate(): void {
    this.handle({ kind: "terminate" });
  }

  /** Ends Envoy at once. */
  async stop(): Promise<void> {
    this.handle({ kind: "stop" });
    await this.done.catch(() => undefined);
  }

  isReady(): boolean {
    return this.state.phase.kind === "alive" && this.state.phase.reached === "ready";
  }

  private describe(): [state: EnvoyStatus["envoy"]["state"], blocker?: string] {
    const { phase, drained, restarts, lastExit } = this.state;
    if (this.isReady()) return [drained ? "draining" : "running"];
    if (phase.kind === "ended") return ["exited", "Envoy has exited"];
    if (phase.kind === "terminating" || phase.kind === "stopping") return ["draining", "the sidecar is shutting down"];
    if (phase.kind === "frozen") return ["restarting", "Envoy is frozen, and is being restarted"];
    if (restarts === 0) return ["starting", this.run?.waitsFor ?? "Envoy is starting"];
    return ["restarting", `Envoy ${lastExit}, and is restarting${this.run ? `: ${this.run.waitsFor}` : ""}`];
  }

  private handle(event: SupervisionEvent): void {
    const [state, effects] = step(this.state, event, this.config.policy);
    this.state = state;
    for (const effect of effects) this.perform(effect);
  }

  private handleFor(run: Run, event: SupervisionEvent): void {
    if (run === this.run) this.handle(event);
  }

  private perform(effect: Effect): void {
    const { run } = this;
    switch (effect.kind) {
      case "spawn":
        return this.spawn();
      case "kill":
        return run?.process.kill();
      case "check":
        return void (run && this.watch(run, effect));
      case "drainListeners":
        return void (run && (this.drainCall = this.drainListeners(run, effect.keepsListening)));
      case "countConnections":
        return void (run && this.countConnections(run));
      case "wakeAfter":
        this.cancelWake?.();
        this.cancelWake = this.runtime.clock.after(effect.delayMs, () => this.handle({ kind: "due" }));
        return;
      case "log":
        return this.log[effect.level](effect.message);
      case "recordRestart":
        this.log.error(effect.message);
        this.countRestart({ reason: effect.reason });
        return this.runtime.recordEvent("envoy-restart", effect.message);
      case "finish":
        this.cancelWake?.();
        return this.settle?.(effect.outcome);
    }
  }

  private spawn(): void {
    const process = launchEnvoy(this.config, this.links.bootstrapPath);
    this.guard.guard(process.pid);
    const run: Run = { process, admin: new EnvoyAdmin(this.config), waitsFor: "Envoy is starting" };
    this.run = run;
    this.links.onStarted();
    void process.exit.then((exit) => {
      this.guard.guard(undefined);
      this.run = undefined;
      this.spawnError = exit.spawnError;
      run.admin.close();
      this.links.onExited();
      this.handle({ kind: "exited", exit, monotonicMs: this.runtime.clock.monotonicMs() });
    });
  }

  private async check(run: Run, timeoutMs: number): Promise<void> {
    const waitsFor = await (this.isReady() ? run.admin.ping(timeoutMs) : run.admin.progress(timeoutMs));
    if (waitsFor) run.waitsFor = waitsFor;
    const wasReady = this.isReady();
    this.handleFor(run, { kind: "answered", ready: !waitsFor });
    if (!wasReady && this.isReady()) this.links.onReady();
  }

  private async watch(run: Run, { timeoutMs, asksWorkers }: Effect & { kind: "check" }): Promise<void> {
    const workers = asksWorkers && run.admin.workersAnswer(timeoutMs);
    try {
      await this.check(run, timeoutMs);
    } catch (error) {
      this.log.debug(`checking Envoy: ${describeError(error)}`);
      const code = errorCode(error) ?? "";
      if (!SILENCE_CODES.includes(code)) return this.handleFor(run, { kind: "inconclusive" });
      this.handleFor(run, { kind: "unanswered", refused: code !== "ETIMEDOUT", workersAnswered: await workers });
    }
  }

  private async drainListeners(run: Run, keepsListening: boolean): Promise<void> {
    try {
      await run.admin.drainListeners(keepsListening);
    } catch (error) {
      if (run === this.run) this.log.warn(`cannot tell Envoy to drain: ${describeError(error)}`);
    }
  }

  private async countConnections(run: Run): Promise<void> {
    const connections = await run.admin.activeConnections().catch((error: unknown) => {
      this.log.warn(`counting Envoy's connections: ${describeError(error)}`);
      return undefined;
    });
    this.handleFor(run, { kind: "counted", connections });
  }

  private async conclude(outcome: Outcome): Promise<void> {
    await this.guard.close();
    if (outcome === "clean") return;
    if (this.spawnError) throw explainSpawnError(this.config, this.spawnError);
    const { lastExit = "exited", restarts } = this.state;
    if (outcome === "failed-to-start") throw await explainFailedStart(this.config, this.links.bootstrapPath, lastExit);
    const limit = `HOLDFAST_ENVOY_RESTARTS allows ${this.config.policy.mostRestarts} in ${formatDuration(RESTART_WINDOW_MS)}`;
    throw new AgentError(
      "ENVOY_KEEPS_FAILING",
      `Envoy ${lastExit}, and no restart is left: ${limit} (${restarts} made)`,
      {
        remedy: "Look for the cause in Envoy's log, above, and check the container's memory limit.",
      },
    );
  }
}
