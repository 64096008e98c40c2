import type { Cancel, Clock } from "../base/clock.ts";
import { watchFiles } from "../base/watch.ts";
import type { ConfigFolder, ConfigSource, Reading } from "./config/folder.ts";

/** istiod's own figures: a push waits for this much quiet, but never longer than the second. */
const QUIET_MS = 100;
const LONGEST_WAIT_MS = 10_000;
const WATCHER_SETTLE_MS = 10;

export function debounce(clock: Clock, action: () => void): { poke: () => void; cancel: Cancel } {
  let cancel: Cancel = () => undefined;
  let deadlineMs: number | undefined;
  const poke = (): void => {
    cancel();
    deadlineMs ??= clock.monotonicMs() + LONGEST_WAIT_MS;
    cancel = clock.after(Math.min(QUIET_MS, deadlineMs - clock.monotonicMs()), () => {
      deadlineMs = undefined;
      action();
    });
  };
  return { poke, cancel: () => cancel() };
}

/** Reads the folder again after each burst of edits, in it or below it. */
export function followFolder(
  folder: ConfigFolder,
  source: ConfigSource,
  clock: Clock,
  onRead: (reading: Reading) => void,
): Cancel {
  let stopWatching: Cancel = () => undefined;
  let watched: string | undefined;
  const rereading = debounce(clock, () => {
    onRead(folder.read());
    watchNewDirectories();
  });

  function watchNewDirectories(): void {
    const paths = [
      source.configDirectory,
      ...folder.directories,
      ...(source.meshConfigFile ? [source.meshConfigFile] : []),
    ];
    if (watched === paths.join("\n")) return;
    watched = paths.join("\n");
    stopWatching();
    stopWatching = watchFiles(paths, rereading.poke, { clock, settleMs: WATCHER_SETTLE_MS });
    // A file may have changed between the last read and this watch.
    rereading.poke();
  }

  watchNewDirectories();
  return () => {
    stopWatching();
    rereading.cancel();
  };
}
