import { expect, test } from "vitest";
import { LDS } from "../../../src/wire/type-urls.ts";
import { startControlPlane } from "../../support/scripted-control-plane.ts";
import { until } from "../../support/until.ts";
import { NODE, startProxy } from "./harness.ts";

function connectLibrary(proxy) {
  const client = proxy.connect("sotw", { ...NODE, userAgentName: "gRPC Go" });
  client.ask(LDS, ["reviews:80"]);
  return client;
}

test("gRPC clients that come and go in an outage log it once, with its whole length", async (t) => {
  const controlPlane = await startControlPlane(t);
  await controlPlane.goDown();
  const proxy = await startProxy(t, controlPlane, { withoutEnvoy: true });
  const first = connectLibrary(proxy);
  await proxy.cause("refused");
  first.call.cancel();
  await proxy.cause(undefined);

  proxy.clock.advance(30_000);
  connectLibrary(proxy);
  await proxy.cause("refused");
  expect(proxy.status().upstream.downSeconds).toBe(30);

  await controlPlane.comeBack();
  proxy.clock.advance(1000);
  await until(() => expect(proxy.status().upstream.connected).toBe(true));
  expect(proxy.log().match(/outage [\w ]+/g)).toEqual(["outage began", "outage ended after 31s"]);
});
