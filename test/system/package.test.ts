// The package as a user gets it: made from a fresh copy of the source, and installed far from the checkout.
import { cpSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { COMMANDS } from "../../src/cli/support/catalog.ts";
import { CHECKOUT, succeed } from "../support/run-program.ts";
import { temporaryDirectory } from "../support/temporary.ts";

/** Making the package installs the build's dependencies from the registry. */
const TIMEOUT_MS = 10 * 60_000;
const NOT_IN_A_CLONE = [".git", "node_modules", "dist"];

/** A user's shell has none of the variables with which `npm run` points at the checkout. */
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_|INIT_CWD$)/.test(name)));
env.PATH = env.PATH.split(":")
  .filter((directory) => !directory.includes("node_modules"))
  .join(":");
const npm = (cwd, ...args) => succeed(["npm", ...args, "--prefer-offline"], { cwd, env, timeout: TIMEOUT_MS });

let scratch;
let repository;
let tarball;

beforeAll(async () => {
  scratch = mkdtempSync(join(tmpdir(), "holdfast-package-"));
  repository = join(scratch, "repository");
  cpSync(CHECKOUT, repository, {
    recursive: true,
    filter: (path) => !NOT_IN_A_CLONE.includes(relative(CHECKOUT, path)),
  });
  const git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"];
  for (const args of [["init"], ["add", "--all"], ["commit", "--message=Copy the source"]]) {
    await succeed([...git, ...args], { cwd: repository, env: { PATH: env.PATH } });
  }
  const printed = await npm(repository, "pack", "--pack-destination", scratch);
  tarball = join(scratch, printed.trim().split("\n").at(-1));
}, TIMEOUT_MS);

afterAll(() => rmSync(scratch, { recursive: true, force: true }));

const packed = (path) => succeed(["tar", "--extract", "--to-stdout", "--file", tarball, `package/${path}`]);

test("the package holds only what runs, and its licences", async () => {
  const files = (await succeed(["tar", "--list", "--file", tarball]))
    .trim()
    .replaceAll(/^package\//gm, "")
    .split("\n");
  const bundles = ["dist/holdfast.cjs", ...Object.keys(COMMANDS).map((name) => `dist/commands/${name}.cjs`)];
  const texts = ["package.json", "LICENSE", "dist/THIRD-PARTY-NOTICES.txt"];
  expect(files).toEqual(expect.arrayContaining([...bundles, ...texts]));
  const runs = (file) => /^dist\/((commands\/)?[\w-]+\.cjs|commands\/proxy(\.[\w-]+)?\.(cjs|cache))$/.test(file);
  expect(files.filter((file) => !runs(file) && ![...texts, "README.md"].includes(file))).toEqual([]);
  expect(JSON.parse(await packed("package.json")).dependencies, "everything is bundled").toBeUndefined();
});

test("the notices have the licence of each library that the source imports", async () => {
  const { devDependencies } = JSON.parse(readFileSync(join(repository, "package.json"), "utf8"));
  const imports = await succeed(["git", "grep", "-h", "-E", '^(import [^t]|\\} ).*from "[^.]', "src"], {
    cwd: repository,
  });
  const bundled = Object.keys(devDependencies).filter((name) => imports.includes(`from "${name}"`));
  expect(bundled).toContain("commander");
  const notices = await packed("dist/THIRD-PARTY-NOTICES.txt");
  expect(bundled.filter((name) => !notices.includes(`${name} ${devDependencies[name]}`))).toEqual([]);
  expect(await packed("LICENSE")).toMatch(/Apache License\s+Version 2.0/);
});

test.for([
  ["the tarball", () => [tarball]],
  ["a git URL", () => [`git+file://${repository}`]],
])("installed from %s, holdfast demo completes", { timeout: TIMEOUT_MS }, async ([, source], t) => {
  const prefix = temporaryDirectory(t);
  await npm(prefix, "install", "--global", "--prefix", prefix, ...source());
  expect(await succeed([join(prefix, "bin/holdfast"), "demo"], { cwd: prefix, env })).toContain("Every step worked.");
});
