import { status } from "@grpc/grpc-js";
import { expect, test } from "vitest";
import { CDS, LDS } from "../../../src/wire/type-urls.ts";
import { startControlPlane } from "../../support/scripted-control-plane.ts";
import { until } from "../../support/until.ts";
import { startProxy } from "./harness.ts";

async function dialEarly(t) {
  const controlPlane = await startControlPlane(t);
  const proxy = await startProxy(t, controlPlane);
  proxy.dialEarly("delta");
  const early = await until(() => {
    expect(controlPlane.streams).toHaveLength(1);
    return controlPlane.streams[0];
  });
  return { controlPlane, proxy, early };
}

async function getClusters(proxy, variant) {
  const client = proxy.connect(variant);
  client.ask(CDS);
  await client.next(CDS);
  return client;
}

test("the stream that was opened while Envoy booted is the one that serves it, for as long as it likes", async (t) => {
  const { controlPlane, proxy, early } = await dialEarly(t);
  const client = await getClusters(proxy, "delta");
  proxy.runtime.clock.advance(2500);
  client.ask(LDS);
  await client.next(LDS);
  expect(controlPlane.streams).toEqual([early]);
});

test("it is closed if Envoy does not come, and a late Envoy gets a new one", async (t) => {
  const { controlPlane, proxy, early } = await dialEarly(t);
  proxy.runtime.clock.advance(2500);
  await until(() => expect(early.open).toBe(false));
  await getClusters(proxy, "delta");
  expect(controlPlane.streams).toHaveLength(2);
});

test("it is closed if Envoy speaks the other variant", async (t) => {
  const { proxy, early } = await dialEarly(t);
  await getClusters(proxy, "sotw");
  await until(() => expect(early.open).toBe(false));
});

test("if the control plane ended it as overloaded, that is reported and it is not asked again at once", async (t) => {
  const { controlPlane, proxy, early } = await dialEarly(t);
  early.call.emit("error", { code: status.RESOURCE_EXHAUSTED, details: "request rate limit exceeded" });
  await until(() => expect(early.open).toBe(false));
  proxy.connect("delta").ask(CDS);
  await proxy.cause("overloaded");
  expect(controlPlane.streams).toEqual([early]);
});
