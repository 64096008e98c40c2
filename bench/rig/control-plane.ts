import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { constants, setPriority } from "node:os";
import { join } from "node:path";
import { Child } from "../../src/demo/child.ts";
import { claimPort } from "../../src/demo/ports.ts";
import { HOLDFAST, holdfast, throwIfEnded } from "./command.ts";
import { answersOk, LOOPBACK } from "./http.ts";
import { until } from "./wait.ts";

/** `holdfast control-plane` on a folder of its own. */
export class ControlPlane {
  readonly port: number;
  private readonly directory: string;
  private child: Child | undefined;

  constructor(directory: string, port: number) {
    this.directory = directory;
    this.port = port;
    mkdirSync(join(directory, "config"));
  }

  /** Replaces one file of the config, in one step. */
  write(name: string, items: readonly object[]): void {
    const draft = join(this.directory, "draft");
    writeFileSync(draft, JSON.stringify({ apiVersion: "v1", kind: "List", items }));
    renameSync(draft, join(this.directory, "config", `${name}.json`));
  }

  async start(): Promise<void> {
    const httpPort = await claimPort();
    const ports = { secureGRPCAddr: this.port, grpcAddr: 0, monitoringAddr: 0, httpAddr: httpPort };
    const addressFlags = Object.entries(ports).map(([flag, port]) => `--${flag}=${LOOPBACK}:${port}`);
    const child = new Child({
      command: [...HOLDFAST, "control-plane", "--config-dir=config", "--ca-dir=ca", ...addressFlags],
      directory: this.directory,
      env: { PATH: process.env.PATH },
      logFile: join(this.directory, "control-plane.log"),
    });
    this.child = child;
    await until("the control plane to be ready", 10, () => {
      throwIfEnded("the control plane", child);
      return answersOk(httpPort, "/ready");
    });
  }

  async credentialsFor(account: string): Promise<{ root: string; token: string }> {
    const token = await holdfast(
      "control-plane",
      "token",
      `default/${account}`,
      "--ca-dir",
      join(this.directory, "ca"),
    );
    return { root: readFileSync(join(this.directory, "ca/root-cert.pem"), "utf8"), token: token.trim() };
  }

  /** For a measure of pauses in the agent. A real control plane is on another machine, and takes no CPU from it. */
  giveWay(): void {
    const pid = this.child?.pid;
    for (const thread of pid ? readdirSync(`/proc/${pid}/task`) : [])
      setPriority(Number(thread), constants.priority.PRIORITY_LOW);
  }

  /** How many times it has sent endpoints so far, by its log. */
  endpointPushes(): number {
    return this.child?.log().match(/\tEDS\b/g)?.length ?? 0;
  }

  async stop(): Promise<void> {
    await this.child?.kill();
  }
}
