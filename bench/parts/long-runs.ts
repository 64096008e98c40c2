import { setTimeout as pause } from "node:timers/promises";
import type { Part } from "../part.ts";
import { MOVING_SERVICES } from "../rig/mesh.ts";
import { timed } from "../rig/wait.ts";

const IDLE_MS = 30_000;

/** Long enough for the wait between dials to reach its ceiling. */
const OUTAGE_MS = 15_000;

const WARM_UP_PUSHES = 100;
const PUSHES = 1000;
const RECONNECTS = 100;
/** The agent puts off a small shrinking for up to 30 s. Only a reading after that tells garbage from growth. */
const AT_REST_MS = 32_000;

const CHURN_MS = 30_000;
/** Any faster, and the control plane's 100 ms debounce would hold the pushes back. */
const CHURN_INTERVAL_MS = 125;

export const idle: Part = {
  name: "idle",
  summary: "The agent's CPU over 30 s with nothing to do",
  async measure({ scaled, runningSidecar }) {
    const sidecar = await runningSidecar();
    const cpuBeforeMs = sidecar.cpuMs();
    const idleMs = await timed(() => pause(scaled(IDLE_MS)));
    return {
      "idle CPU, millicores": ((sidecar.cpuMs() - cpuBeforeMs) / idleMs) * 1000,
      "private memory afterwards, MiB": sidecar.memory().privateMib,
    };
  },
};

export const recovery: Part = {
  name: "recovery",
  summary: "The time from the end of a 15 s outage until a change made during it has reached Envoy",
  services: 1000,
  async measure({ mesh, scaled, runningSidecar }) {
    const sidecar = await runningSidecar({ throughLink: true });
    await sidecar.setControlPlaneReachable(false);
    await pause(scaled(OUTAGE_MS));
    const arrival = mesh.changeRoutes();
    await sidecar.setControlPlaneReachable(true);
    return { "the control plane's return to Envoy, ms": await arrival };
  },
};

export const endurance: Part = {
  name: "endurance",
  summary: "Memory after 1,000 pushes and 100 reconnects, against that after the first 100 pushes",
  async measure({ mesh, scaled, runningSidecar }) {
    const sidecar = await runningSidecar({ throughLink: true });
    const push = async (count: number): Promise<void> => {
      for (let done = 0; done < count; done++) await mesh.changeRoutes();
    };
    /** Its last push is the last of the `count`. */
    const privateMibAfter = async (count: number): Promise<{ atOnce: number; atRest: number }> => {
      await push(count - 1);
      const changedAtMs = Date.now();
      await push(1);
      await sidecar.settle(changedAtMs);
      const atOnce = sidecar.memory().privateMib;
      await pause(scaled(AT_REST_MS));
      return { atOnce, atRest: sidecar.memory().privateMib };
    };
    const [warmUp, pushes, reconnects] = [scaled(WARM_UP_PUSHES), scaled(PUSHES), scaled(RECONNECTS)];
    const warmMib = await privateMibAfter(warmUp);
    const pushesBetween = Math.max(1, Math.floor((pushes - warmUp) / (reconnects + 1)));
    for (let done = 0; done < reconnects; done++) {
      await sidecar.setControlPlaneReachable(false);
      await sidecar.setControlPlaneReachable(true);
      await push(pushesBetween);
    }
    const finalMib = await privateMibAfter(pushes - warmUp - reconnects * pushesBetween);
    return {
      [`private memory after ${warmUp} pushes, MiB`]: warmMib.atOnce,
      "the same at rest, MiB": warmMib.atRest,
      [`after ${pushes} pushes and ${reconnects} reconnects, MiB`]: finalMib.atOnce,
      "that at rest, MiB": finalMib.atRest,
      "the second over the first, at rest": finalMib.atRest / warmMib.atRest,
    };
  },
};

export const churn: Part = {
  name: "churn",
  summary: "Disk writes and CPU while the endpoints of four services change 8 times a second, for 30 s",
  async measure({ mesh, scaled, runningSidecar }) {
    const sidecar = await runningSidecar();
    const [bytesBefore, cpuBeforeMs] = [sidecar.diskBytes(), sidecar.cpuMs()];
    // It has written a bootstrap by now, so 0 means that we cannot see its writes.
    if (bytesBefore === 0) throw new Error("no disk write is counted here. Set TMPDIR to a directory on a disk");
    const pushesBefore = mesh.controlPlane.endpointPushes();
    let changedAtMs = 0;
    const timer = setInterval(() => {
      changedAtMs = Date.now();
      mesh.moveEndpoints();
    }, CHURN_INTERVAL_MS);
    const seconds = (await timed(() => pause(Math.max(scaled(CHURN_MS), 1000)))) / 1000;
    clearInterval(timer);
    await sidecar.settle(changedAtMs);
    const pushes = mesh.controlPlane.endpointPushes() - pushesBefore;
    if (pushes === 0) throw new Error("the control plane sent no endpoints");
    return {
      "endpoint pushes that went out, a second": pushes / seconds,
      "endpoint updates in them, a second": (pushes * MOVING_SERVICES) / seconds,
      "disk writes, KB/s": (sidecar.diskBytes() - bytesBefore) / 1000 / seconds,
      "agent CPU, millicores": (sidecar.cpuMs() - cpuBeforeMs) / seconds,
    };
  },
};
