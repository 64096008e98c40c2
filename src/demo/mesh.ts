import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import meshYaml from "../../examples/demo/mesh.yaml?raw";
import { callHttp } from "../admin/http-client.ts";
import { formatHostPort, type HostPort } from "../base/address.ts";
import type { Scope } from "../base/scope.ts";
import { Child } from "./child.ts";
import { FaultLink } from "./fault-link.ts";
import { claimPort } from "./ports.ts";
import { waitFor } from "./wait.ts";
import { Workload } from "./workload.ts";

const EXAMPLE_PREFIX = "127.15.0.";
const ISTIOD_PORT = 15012;
const HTTP_PORT = 8080;

export interface MeshOptions {
  /** The command that runs `holdfast`. */
  readonly holdfast: readonly string[];
  readonly envoy: string;
  /** More variables for the sidecars. */
  readonly env?: Readonly<Record<string, string>>;
}

/** `holdfast control-plane` on the demo's folder. It keeps its CA from one run to the next. */
export class ControlPlane {
  readonly address: HostPort;
  readonly configDirectory: string;
  private readonly holdfast: readonly string[];
  private readonly directory: string;
  private process: Child | undefined;

  constructor(holdfast: readonly string[], directory: string, host: string) {
    this.holdfast = holdfast;
    this.directory = directory;
    this.configDirectory = join(directory, "config");
    this.address = { host, port: ISTIOD_PORT };
  }

  get running(): boolean {
    return this.process?.running ?? false;
  }

  async start(signal: AbortSignal): Promise<void> {
    const http = { host: this.address.host, port: HTTP_PORT };
    const command = [
      ...[...this.holdfast, "control-plane", "--config-dir", this.configDirectory, "--ca-dir", "ca"],
      ...["--secureGRPCAddr", formatHostPort(this.address), "--httpAddr", formatHostPort(http)],
      ...["--grpcAddr", "", "--monitoringAddr", ""],
    ];
    const logFile = join(this.directory, "control-plane.log");
    const child = new Child({ command, directory: this.directory, env: { PATH: process.env.PATH }, logFile });
    this.process = child;
    const isReady = async (): Promise<void> => {
      const { status } = await callHttp(http, { path: "/ready", timeoutMs: 5000 });
      if (status !== 200) throw new Error(`/ready answers ${status}`);
    };
    await waitFor("the control plane", child, isReady, signal);
  }

  /** What kubelet would mount for a Pod of that service account. */
  async credentialsFor(account: string): Promise<{ root: string; token: string }> {
    const [program = "", ...prefix] = this.holdfast;
    const args = [...prefix, "control-plane", "token", `default/${account}`, "--ca-dir", "ca"];
    const { stdout } = await promisify(execFile)(program, args, { cwd: this.directory });
    return { token: stdout.trim(), root: readFileSync(join(this.directory, "ca/root-cert.pem"), "utf8") };
  }

  /** With SIGKILL. */
  async stop(): Promise<void> {
    await this.process?.kill();
  }
}

export interface Mesh {
  readonly directory: string;
  readonly controlPlane: ControlPlane;
  /** Both sidecars reach the control plane through it. */
  readonly link: FaultLink;
  readonly client: Workload;
  readonly reviews: Workload;
}

/** A /24 of loopback that no other demo on this host has, named after a port that no other has. */
async function claimAddressPrefix(): Promise<string> {
  const port = await claimPort();
  return `127.${port >> 8}.${port & 0xff}.`;
}

/** Resolves once the sidecars have been launched. Stopping the scope ends every process and deletes every file. */
export async function startMesh(options: MeshOptions, scope: Scope, signal: AbortSignal): Promise<Mesh> {
  const prefix = await claimAddressPrefix();
  const directory = mkdtempSync(join(tmpdir(), "holdfast-demo-"));
  scope.adopt({ stop: () => rm(directory, { recursive: true, force: true, maxRetries: 5 }) });

  const controlPlane = scope.adopt(new ControlPlane(options.holdfast, directory, `${prefix}250`));
  mkdirSync(controlPlane.configDirectory);
  writeFileSync(join(controlPlane.configDirectory, "mesh.yaml"), meshYaml.replaceAll(EXAMPLE_PREFIX, prefix));
  await controlPlane.start(signal);
  const link = scope.adopt(new FaultLink({ host: `${prefix}251`, port: ISTIOD_PORT }, controlPlane.address));
  await link.inject({ kind: "none" });

  const startWorkload = async (name: string, ip: string): Promise<Workload> => {
    const reached = { address: formatHostPort(link.address), ...(await controlPlane.credentialsFor(name)) };
    const { holdfast: agent, envoy, env } = options;
    return scope.adopt(
      await Workload.start({ agent, envoy, env, name, ip, directory: join(directory, name), controlPlane: reached }),
    );
  };
  const client = await startWorkload("client", `${prefix}1`);
  const reviews = await startWorkload("reviews", `${prefix}2`);
  return { directory, controlPlane, link, client, reviews };
}
