import { readFile } from "node:fs/promises";

const LAST_USE = "result.push(framedMessage);";

/**
 * grpc-js keeps the pieces of a stream's last message until the next one arrives. On an ADS stream that is a whole
 * push, for as long as the mesh is quiet, so the bundle lets go of them once they have been joined.
 */
export const releaseLastMessage = {
  name: "release-last-message",
  setup(bundler) {
    bundler.onLoad({ filter: /grpc-js.build.src.stream-decoder\.js$/ }, async ({ path }) => {
      const source = await readFile(path, "utf8");
      if (!source.includes(LAST_USE)) throw new Error(`${path} has changed: see whether it still needs this patch`);
      return { contents: source.replace(LAST_USE, `${LAST_USE} this.readPartialMessage = [];`) };
    });
  },
};
