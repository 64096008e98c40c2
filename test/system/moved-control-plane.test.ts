// The control plane's name, in a mount namespace where only a hosts file of the test's answers. It needs root.
import { join } from "node:path";
import { expect, test } from "vitest";
import { FaultLink } from "../../src/demo/fault-link.ts";
import { HOLDFAST } from "../support/command.ts";
import { untilHasCluster } from "../support/envoy-config.ts";
import { call } from "../support/http.ts";
import { createService, inBothVariants } from "../support/mesh.ts";
import { cluster } from "../support/resources.ts";
import { startControlPlane } from "../support/scripted-control-plane.ts";
import { startSidecar } from "../support/sidecar.ts";
import { temporaryDirectory, writeFiles } from "../support/temporary.ts";

const NAME = "istiod.test";

/** Gives the command of an agent that looks names up in that file alone, and a way to say what the name means. */
function createResolver(t) {
  const directory = temporaryDirectory(t);
  const pointAt = (address) => {
    writeFiles(directory, { hosts: `127.0.0.1 localhost\n${address ? `${address} ${NAME}\n` : ""}` });
  };
  writeFiles(directory, { "nsswitch.conf": "hosts: files\n" });
  const mounts = ["hosts", "nsswitch.conf"].map((file) => `mount --bind ${join(directory, file)} /etc/${file}`);
  const script = `${mounts.join(" && ")} && exec "$0" "$@"`;
  return { pointAt, agent: ["unshare", "--mount", "sh", "-c", script, process.execPath, HOLDFAST] };
}

inBothVariants((env) => {
  test("the cause is dns while the name is gone, and the sidecar follows it to a new address", async (t) => {
    const [controlPlane, reviews] = [await startControlPlane(t), await createService(t, "reviews")];
    const { agent, pointAt } = createResolver(t);
    const { root, token, link } = controlPlane;
    controlPlane.put(reviews.resources);
    pointAt("127.0.0.1");
    const address = `${NAME}:${link.address.port}`;
    const sidecar = await startSidecar(t, { agent, env, controlPlane: { address, root, token } });

    pointAt(undefined);
    await controlPlane.goDown();
    await sidecar.untilStatus({ ready: true, upstream: { connected: false, cause: "dns" } });
    expect(await call(reviews.port)).toMatchObject({ status: 200 });

    const moved = new FaultLink({ ...link.address, host: "127.0.0.2" }, link.target);
    t.onTestFinished(() => moved.stop());
    await moved.inject({ kind: "none" });
    pointAt("127.0.0.2");
    controlPlane.put(cluster("afterwards"));
    await untilHasCluster(sidecar, "afterwards");
  });
});
