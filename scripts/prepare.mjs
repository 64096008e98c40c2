// Lets `npm start` and `npm test` work alone in a fresh clone: installs if need be, then builds.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import path from "node:path";

const root = path.resolve(import.meta.dirname, "..");

function step(title, command, args) {
  console.error(title);
  const { status } = spawnSync(command, args, { cwd: root, stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}

if (!existsSync(path.join(root, "node_modules/.package-lock.json"))) {
  step("Installing dependencies...", "npm", ["ci", "--ignore-scripts", "--include=dev"]);
}
step("Building...", process.execPath, ["scripts/build.mjs"]);
