import { expect, test } from "vitest";
import { clusterNames } from "../../support/envoy-config.ts";
import { startTraffic } from "../../support/http.ts";
import { createService, inBothVariantsAtOnce } from "../../support/mesh.ts";
import { cluster } from "../../support/resources.ts";
import { startControlPlane } from "../../support/scripted-control-plane.ts";
import { startSidecar } from "../../support/sidecar.ts";
import { until } from "../../support/until.ts";

/** Waits until the sidecar has the config of this control plane, and nothing of the other's. */
async function untilFollows(sidecar, { address }, ownCluster) {
  await sidecar.untilStatus({ upstream: { connected: true, address } });
  await until(async () => expect(await clusterNames(sidecar)).toEqual([ownCluster, "reviews"]));
}

inBothVariantsAtOnce((env) => {
  test("a fallback serves config and certificates until the first control plane returns, never mixed", async (t) => {
    const [first, reviews] = [await startControlPlane(t), await createService(t, "reviews")];
    const fallback = await startControlPlane(t, { authority: first.authority });
    first.put(reviews.resources, cluster("from-first"));
    fallback.put(reviews.resources, cluster("from-fallback"));
    await first.goDown();
    const withFallback = { ...env, HOLDFAST_FALLBACK_ADDRESSES: fallback.address };
    const sidecar = await startSidecar(t, { controlPlane: first, env: withFallback });
    await untilFollows(sidecar, fallback, "from-fallback");
    await sidecar.untilStatus({ certificate: { source: "ca" } });

    const traffic = startTraffic(t, reviews.port);
    await first.comeBack();
    await fallback.disconnect();
    await untilFollows(sidecar, first, "from-first");

    await first.goDown();
    await untilFollows(sidecar, fallback, "from-fallback");
    expect(Object.keys(await traffic.stop())).toEqual(["200 reviews"]);
  });
});
