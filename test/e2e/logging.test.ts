import { constants, openSync, renameSync, writeFileSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { succeed } from "../support/run-program.ts";
import { startControlPlane } from "../support/scripted-control-plane.ts";
import { createSidecar } from "../support/sidecar.ts";
import { until } from "../support/until.ts";

/** Starts the sidecar with its output on a pipe, as a container runtime does, and gives the pipe's descriptor. */
async function startOnPipe(sidecar) {
  const path = join(sidecar.directory, "sidecar.log");
  await succeed(["mkfifo", path]);
  const pipe = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
  sidecar.start();
  // The harness reads that path after a failure, and a pipe would never end.
  renameSync(path, `${path}.pipe`);
  writeFileSync(path, "");
  return pipe;
}

function fill(pipe) {
  expect(() => {
    for (;;) writeSync(pipe, "\n");
  }).toThrow("EAGAIN");
}

test("the agent keeps serving while nobody reads its log, and the lines arrive later", async (t) => {
  const controlPlane = await startControlPlane(t);
  const sidecar = await createSidecar(t, { controlPlane });
  const pipe = await startOnPipe(sidecar);
  await sidecar.untilReady();

  fill(pipe);
  await controlPlane.goDown();
  await sidecar.untilStatus({ upstream: { connected: false } });

  let log = "";
  const reader = new Socket({ fd: pipe }).on("data", (chunk) => (log += chunk));
  t.onTestFinished(() => void reader.destroy());
  await until(() => expect(log).toMatch(/\n\n\S+\t\w+\txdsproxy\t/));
});
