import { dirname, join } from "node:path";
import { attempt, CHECKOUT, succeed } from "../../support/run-program.ts";

export const BUILD_TIMEOUT_MS = 15 * 60_000;

/** Builds the Dockerfile on stand-in bases, which are made once and kept. Gives the image's name. */
export async function buildImage() {
  const image = `localhost/holdfast-test-${process.pid}`;
  const nodePrefix = process.env.HOLDFAST_IMAGE_NODE ?? dirname(dirname(process.execPath));
  const options = { timeout: BUILD_TIMEOUT_MS };
  const script = join(CHECKOUT, "scripts/stand-in-bases.sh");
  const bases = (await succeed([script, nodePrefix, process.env.HOLDFAST_ENVOY], options)).trim().split("\n");
  const flags = ["--isolation=chroot", "--pull-never", `--tag=${image}`];
  await succeed(["buildah", "build", ...flags, ...bases, CHECKOUT], options);
  // buildah 1.28 leaves behind the container of a stage that has no instructions.
  await attempt(["buildah", "rm", "holdfast-stand-in-envoy-working-container"]);
  return image;
}
