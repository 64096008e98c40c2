import { connectionsPath, countActiveConnections, describeProgress, progressPath } from "../admin/envoy-stats.ts";
import { callHttp, readHttpText } from "../admin/http-client.ts";
import type { EnvoyConfig } from "../config/areas/envoy.ts";

const COMMAND_TIMEOUT_MS = 2000;

/** The calls that supervision makes to one Envoy process. Those to its admin port reject if it does not answer. */
export class EnvoyAdmin {
  private readonly config: EnvoyConfig;
  /** node:http is not imported, so that Envoy's launch does not wait for it. */
  private readonly agent = new (process.getBuiltinModule("node:http").Agent)({ keepAlive: true, maxFreeSockets: 1 });

  constructor(config: EnvoyConfig) {
    this.config = config;
  }

  /** What Envoy waits for, or `undefined` once it is ready. */
  async progress(timeoutMs: number): Promise<string | undefined> {
    return describeProgress(await this.read("GET", progressPath(), timeoutMs));
  }

  /** Any answer will do. Unlike a stats query, this costs Envoy the same however large its config is. */
  async ping(timeoutMs: number): Promise<void> {
    await callHttp(this.config.admin, { path: "/ready", timeoutMs, agent: this.agent });
  }

  /** Whether a worker thread answers. No route has this path, so the worker gives a 404 without asking anyone. */
  async workersAnswer(timeoutMs: number): Promise<boolean> {
    try {
      await callHttp(this.config.statusListener, { path: "/holdfast-worker-check", timeoutMs });
      return true;
    } catch {
      return false;
    }
  }

  /** Unless `keepsListening`, Envoy closes the listeners once its drain time has passed. */
  async drainListeners(keepsListening: boolean): Promise<void> {
    const query = `${this.config.drainsInboundOnly ? "inboundonly&" : ""}graceful${keepsListening ? "&skip_exit" : ""}`;
    await this.read("POST", `/drain_listeners?${query}`, COMMAND_TIMEOUT_MS);
  }

  async activeConnections(): Promise<number> {
    return countActiveConnections(await this.read("GET", connectionsPath(), COMMAND_TIMEOUT_MS), this.config.ownPorts);
  }

  close(): void {
    this.agent.destroy();
  }

  private read(method: string, path: string, timeoutMs: number): Promise<string> {
    return readHttpText(this.config.admin, { method, path, timeoutMs, agent: this.agent });
  }
}
