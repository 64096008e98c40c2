// Types the commands of docs/lab.md into one shell, and holds what they print against the page.
import { spawn } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { claimPort } from "../../support/ports.ts";
import { temporaryDirectory, writeFiles } from "../../support/temporary.ts";
import { until } from "../../support/until.ts";

const CHECKOUT = resolve(import.meta.dirname, "../../..");
const LAB_PORT = /(?<!\d)(9080|150\d\d)(?!\d)/g;
const END_OF_STEP = "-- end of step --";
/** How far chance may take a count marked `~`: over five standard deviations. */
const LEEWAY = 25;

/** The page and its files. Only their ports are changed, so that the lab can run beside other tests. */
async function readLab() {
  const names = readdirSync(join(CHECKOUT, "examples/lab"), { recursive: true }).filter((name) => name.includes("."));
  const paths = ["docs/lab.md", ...names.map((name) => `examples/lab/${name}`)];
  const texts = paths.map((path) => readFileSync(join(CHECKOUT, path), "utf8"));
  const ports = {};
  for (const port of texts.join().match(LAB_PORT)) ports[port] ??= await claimPort();
  return Object.fromEntries(paths.map((path, index) => [path, texts[index].replace(LAB_PORT, (port) => ports[port])]));
}

/** Each `sh` block, with the `text` block that follows it, if one does. */
function stepsOf(page) {
  const blocks = page.matchAll(/```sh\n(.*?)```(?:\s+```text\n(.*?)```)?/gs);
  return Array.from(blocks, ([, commands, shown]) => ({ commands, shown }));
}

/** Gives a function that runs commands and resolves to all that they print. */
function openShell(t, cwd, env) {
  const shell = spawn("bash", [], { cwd, env, detached: true });
  t.onTestFinished(() => {
    // Its process group holds whatever a failed run left behind.
    process.kill(-shell.pid, "SIGKILL");
  });
  shell.stdin.write(`exec 2>&1; trap 'echo "failed: $BASH_COMMAND"' ERR\n`);
  const lines = createInterface({ input: shell.stdout })[Symbol.asyncIterator]();
  return async (commands) => {
    shell.stdin.write(`${commands}\necho '${END_OF_STEP}'\n`);
    let printed = "";
    for (let line = await lines.next(); !line.done && line.value !== END_OF_STEP; line = await lines.next()) {
      // Bash's notice of a killed job comes at no fixed time.
      if (!/^bash: line \d+: +\d+ Killed/.test(line.value)) printed += `${line.value}\n`;
    }
    return printed;
  };
}

function expectAsShown(printed, shown) {
  const squeeze = (text) => text.trim().replace(/\s+/g, " ");
  const escaped = squeeze(shown).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const pattern = new RegExp(`^${escaped.replace(/ ?(\\\.){3} ?/g, ".*").replace(/~\d+/g, "(\\d+)")}$`);
  const [whole, ...counts] = pattern.exec(squeeze(printed)) ?? [];
  expect(whole, `The page shows:\n${shown}\nThe commands printed:\n${printed}`).toBeDefined();
  for (const [index, [, usual]] of [...shown.matchAll(/~(\d+)/g)].entries()) {
    expect(Math.abs(counts[index] - usual), printed).toBeLessThanOrEqual(LEEWAY);
  }
}

test("the guided lab does what its page says, and leaves nothing behind", { timeout: 240_000 }, async (t) => {
  const [copy, files] = [temporaryDirectory(t), await readLab()];
  writeFiles(copy, files);
  symlinkSync(join(CHECKOUT, "dist"), join(copy, "dist"));
  mkdirSync(join(copy, "tmp"));
  const type = openShell(t, copy, {
    PATH: `${dirname(process.execPath)}:${process.env.PATH}`,
    HOLDFAST_ENVOY: process.env.HOLDFAST_ENVOY,
    TMPDIR: join(copy, "tmp"),
  });

  const steps = stepsOf(files["docs/lab.md"]);
  expect(steps).toHaveLength(files["docs/lab.md"].split("```sh").length - 1);
  for (const { commands, shown } of steps) {
    if (shown === undefined) expect(await type(commands), commands).toBe("");
    // As the page tells its reader, a command that only looks is repeated until an edit has arrived.
    else await until(async () => expectAsShown(await type(commands), shown));
  }
  expect(readdirSync(join(copy, "tmp"))).toEqual([]);
});
