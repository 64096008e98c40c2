import { describe, expect } from "vitest";
import { call, startNamedApp } from "./http.ts";
import { claimPort } from "./ports.ts";
import { service } from "./resources.ts";
import { startControlPlane } from "./scripted-control-plane.ts";
import { startSidecar } from "./sidecar.ts";
import { until } from "./until.ts";

const VARIANTS = { Delta: {}, "state of the world": { ISTIO_DELTA_XDS: "false" } };

/** Declares the same tests for both variants of xDS. `declare` is given the variables that select one. */
export function inBothVariants(declare) {
  for (const [name, env] of Object.entries(VARIANTS)) describe(name, () => declare(env));
}

/** The same, for tests that share nothing and mostly wait. Vitest's `describe.concurrent.for` would run them in turn. */
export function inBothVariantsAtOnce(declare) {
  for (const [name, env] of Object.entries(VARIANTS)) describe.concurrent(name, () => declare(env));
}

/** An app that answers with its name, and the resources that carry calls on `port` to it. */
export async function createService(t, name, options = {}) {
  const [port, appPort] = [await claimPort(), await startNamedApp(t, name)];
  return { name, port, appPort, resources: service(name, port, appPort, options) };
}

export function untilAnswers(port, body, path = "/") {
  return until(async () => expect(await call(port, path)).toMatchObject({ status: 200, body }));
}

/**
 * Runs a change, and waits until a restart would find a config that was taken after it and has these fields. Every
 * earlier change must be saved already, or its save could be taken for this one's.
 */
export async function untilSaved(sidecar, change, expected = {}) {
  await change();
  const changedAtMs = Date.now();
  await until(async () => {
    const { saved } = await sidecar.status();
    expect(saved).toMatchObject(expected);
    expect(Date.parse(saved.takenAt)).toBeGreaterThanOrEqual(changedAtMs);
  });
}

/** A control plane and a sidecar that serves `reviews` and has saved it. `resources` are served besides. */
export async function startMesh(t, { resources = [], serverOptions = {}, ...sidecarOptions } = {}) {
  const [controlPlane, reviews] = [await startControlPlane(t, { serverOptions }), await createService(t, "reviews")];
  controlPlane.put(reviews.resources, resources);
  const sidecar = await startSidecar(t, { controlPlane, ...sidecarOptions });
  await sidecar.untilStatus({ saved: { overlay: false } });
  return { controlPlane, sidecar, reviews };
}

export function untilSynced(controlPlane) {
  const synced = { CDS: "SYNCED", EDS: "SYNCED", LDS: "SYNCED", RDS: "SYNCED" };
  return until(() => expect(controlPlane.syncz()).toMatchObject(synced));
}

export function untilRejected(controlPlane, type, words) {
  return until(() => expect(controlPlane.syncz()[type]).toMatch(new RegExp(`^ERROR: .*${words}`, "s")));
}
