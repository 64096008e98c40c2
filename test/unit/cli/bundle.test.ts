import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { codeCachePath, loadBundle } from "../../../src/cli/support/bundle.ts";
import { temporaryDirectory } from "../../support/temporary.ts";

test.for(["no", "a good", "a damaged"])("a bundle loads with %s code cache", (kind, t) => {
  const directory = temporaryDirectory(t);
  const path = join(directory, "command.cjs");
  writeFileSync(path, 'module.exports = { sibling: () => require("node:path").join(__dirname, "other.cjs") };');
  const cache = loadBundle(path).codeCache();
  if (kind !== "no") writeFileSync(codeCachePath(path), kind === "a good" ? cache : cache.subarray(0, 20));

  expect(loadBundle(path).exports.sibling()).toBe(join(directory, "other.cjs"));
});
