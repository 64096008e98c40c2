import { mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { systemClock } from "../../../src/base/clock.ts";
import { readOptionalText } from "../../../src/base/text.ts";
import { watchFiles } from "../../../src/base/watch.ts";
import { ManualClock } from "../../support/runtime.ts";
import { temporaryDirectory, writeFiles } from "../../support/temporary.ts";
import { until } from "../../support/until.ts";
import { projectVolume } from "../../support/volume.ts";

/** Never polls, so that a change is seen only if an event came. */
const eventsOnly = {
  ...systemClock,
  after: (delayMs, callback) => (delayMs > 1000 ? () => undefined : systemClock.after(delayMs, callback)),
};

function follow(t, path, read = () => readOptionalText(path)) {
  let seen = "no call yet";
  t.onTestFinished(watchFiles([path], () => (seen = read()), { clock: eventsOnly, settleMs: 5 }));
  return (content) => until(() => expect(seen).toBe(content));
}

test("a file is followed through any number of kubelet's swaps", async (t) => {
  const volume = temporaryDirectory(t);
  projectVolume(volume, { token: "0" });
  const untilSeen = follow(t, join(volume, "token"));
  for (let version = 1; version <= 5; version++) {
    projectVolume(volume, { token: String(version) });
    await untilSeen(String(version));
  }
});

test("a file is followed as it appears, is replaced, is written in place, goes and returns", async (t) => {
  const top = temporaryDirectory(t);
  const path = join(top, "not/there/yet");
  const untilSeen = follow(t, path);
  writeFiles(top, { "not/there/yet": "created" });
  await untilSeen("created");
  writeFileSync(`${path}.new`, "renamed");
  renameSync(`${path}.new`, path);
  await untilSeen("renamed");
  writeFileSync(path, "in place");
  await untilSeen("in place");
  rmSync(join(top, "not"), { recursive: true });
  await untilSeen(undefined);
  writeFiles(top, { "not/there/yet": "back" });
  await untilSeen("back");
});

test("a link is followed into another directory", async (t) => {
  const [near, far] = [temporaryDirectory(t), temporaryDirectory(t)];
  writeFiles(far, { target: "old" });
  symlinkSync(join(far, "target"), join(near, "link"));
  const untilSeen = follow(t, join(near, "link"));
  writeFiles(far, { next: "new" });
  renameSync(join(far, "next"), join(far, "target"));
  await untilSeen("new");
});

test("a directory stands for the files in it", async (t) => {
  const directory = temporaryDirectory(t);
  const untilSeen = follow(t, directory, () => readFileSync(join(directory, "a.yaml"), "utf8"));
  for (const content of ["added", "edited"]) {
    writeFiles(directory, { "a.yaml": content });
    await untilSeen(content);
  }
});

test("polling finds what no event tells of, a neighbour's change is no change, and cancelling ends it", (t) => {
  const [directory, clock] = [temporaryDirectory(t), new ManualClock()];
  mkdirSync(join(directory, "certs"));
  let calls = 0;
  const cancel = watchFiles([join(directory, "certs/root.pem")], () => calls++, { clock });
  const callsAfter = (files) => {
    writeFiles(directory, files);
    clock.advance(60_000);
    return calls;
  };
  expect(callsAfter({ "certs/other.pem": "x" })).toBe(0);
  expect(callsAfter({ "certs/root.pem": "x" })).toBe(1);
  cancel();
  expect(callsAfter({ "certs/root.pem": "xy" })).toBe(1);
});
