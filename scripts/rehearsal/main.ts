// Starts the demo's mesh on loopback, and has one sidecar save its code cache once it is ready and has saved its config.
import { join } from "node:path";
import { callHttp } from "../../src/admin/http-client.ts";
import { describeError } from "../../src/base/errors.ts";
import { Scope } from "../../src/base/scope.ts";
import { startMesh } from "../../src/demo/mesh.ts";
import { untilStatus } from "../../src/demo/tour.ts";

const TIME_LIMIT_MS = 30_000;

async function rehearse(commandsDirectory: string, scope: Scope): Promise<void> {
  const signal = AbortSignal.timeout(TIME_LIMIT_MS);
  const holdfast = [process.execPath, join(__dirname, "recorder.cjs"), commandsDirectory];
  const { client, reviews } = await startMesh(
    { holdfast, envoy: join(__dirname, "stand-in-envoy.cjs") },
    scope,
    signal,
  );
  await untilStatus(client, ({ ready, saved }) => ready && saved !== null, signal);
  await client.resolve(reviews.hostname);
  const statusAddress = { host: "127.0.0.1", port: client.sidecar.ports.status };
  await callHttp(statusAddress, { path: "/healthz/ready", timeoutMs: TIME_LIMIT_MS });
  const exit = await client.sidecar.agent.kill("SIGUSR2");
  if (exit !== 0) throw new Error(`the sidecar did not save it:\n${client.sidecar.agent.log()}`);
}

const scope = new Scope(console);
void rehearse(process.argv[2] ?? "", scope)
  .catch((error: unknown) => {
    console.error(describeError(error));
    process.exitCode = 1;
  })
  .finally(() => scope.stop());
