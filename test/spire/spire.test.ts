import { execFile } from "node:child_process";
import { mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { Child } from "../../src/demo/child.ts";
import { untilAnswers } from "../support/mesh.ts";
import { mutualTlsLoop } from "../support/mutual-tls.ts";
import { claimPort } from "../support/ports.ts";
import { startControlPlane } from "../support/scripted-control-plane.ts";
import { createSidecar } from "../support/sidecar.ts";
import { temporaryDirectory, writeFiles } from "../support/temporary.ts";
import { until } from "../support/until.ts";

const NODE = "spiffe://spire.test/node";
const WORKLOAD = "spiffe://spire.test/ns/default/sa/client";

const serverConfig = (port) => `
server {
  bind_address = "127.0.0.1"
  bind_port = "${port}"
  socket_path = "server.sock"
  trust_domain = "spire.test"
  data_dir = "server"
}
plugins {
  DataStore "sql" { plugin_data { database_type = "sqlite3", connection_string = "server/db" } }
  KeyManager "memory" { plugin_data {} }
  NodeAttestor "join_token" { plugin_data {} }
}`;

const agentConfig = (port, socket) => `
agent {
  server_address = "127.0.0.1"
  server_port = "${port}"
  socket_path = "${socket}"
  trust_domain = "spire.test"
  data_dir = "agent"
  insecure_bootstrap = true
}
plugins {
  KeyManager "memory" { plugin_data {} }
  NodeAttestor "join_token" { plugin_data {} }
  WorkloadAttestor "unix" { plugin_data {} }
}`;

/** A SPIRE server, and an agent on the socket that gives this user's processes the workload's identity. */
async function startSpire(t, socket) {
  const [directory, port] = [temporaryDirectory(t), await claimPort()];
  writeFiles(directory, { "server.conf": serverConfig(port), "agent.conf": agentConfig(port, socket) });
  mkdirSync(dirname(socket), { recursive: true });
  const launch = (...command) => {
    const child = new Child({ command, directory, env: { PATH: process.env.PATH }, logFile: join(directory, "log") });
    t.onTestFinished(() => child.kill());
  };
  const run = (program, ...args) => promisify(execFile)(program, args, { cwd: directory });
  const server = (...args) => run("spire-server", ...args, "-socketPath", join(directory, "server.sock"));

  for (const program of ["spire-server", "spire-agent"]) {
    await run(program, "--version").catch((cause) => {
      throw new Error(`This test needs ${program} on PATH. Take it from one of SPIRE's releases.`, { cause });
    });
  }
  launch("spire-server", "run", "-config", "server.conf");
  await until(() => server("healthcheck"));
  const token = JSON.parse((await server("token", "generate", "-spiffeID", NODE, "-output", "json")).stdout).value;
  await server(
    "entry",
    "create",
    "-parentID",
    NODE,
    "-spiffeID",
    WORKLOAD,
    "-selector",
    `unix:uid:${process.getuid()}`,
  );
  launch("spire-agent", "run", "-config", "agent.conf", "-joinToken", token);
  await until(() => run("spire-agent", "api", "fetch", "x509", "-socketPath", socket));
}

test("with SPIRE on the workload socket no CA is called, and a restart in an outage keeps mutual TLS", async (t) => {
  const [controlPlane, loop] = [await startControlPlane(t), await mutualTlsLoop(t)];
  const sidecar = await createSidecar(t, { controlPlane, env: { WORKLOAD_IDENTITY_SOCKET_FILE: "spire.sock" } });
  await startSpire(t, join(sidecar.directory, "var/run/secrets/workload-spiffe-uds/spire.sock"));
  controlPlane.put(loop.resources);
  sidecar.start();
  await sidecar.untilStatus({ ready: true, saved: { overlay: false } });
  await untilAnswers(loop.port, WORKLOAD);
  expect(await sidecar.admin("/config_dump?mask=bootstrap")).toContain("sds-files-grpc");

  await controlPlane.goDown();
  await sidecar.restart();
  await sidecar.untilStatus({ ready: true, config: { source: "saved" }, certificate: null });
  await untilAnswers(loop.port, WORKLOAD);
  expect(controlPlane.signings).toEqual([]);
});
