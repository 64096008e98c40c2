// Bundles the launcher and one file for each command, so that `proxy` never pays for the code of the others.
import { chmod, readdir, readFile, writeFile } from "node:fs/promises";
import path from "node:path";
import { build } from "esbuild";
import { browserImports } from "./browser-imports.mjs";
import { envoyDescriptorForEsbuild } from "./envoy-descriptor.mjs";
import { grpcPatch } from "./grpc-patch.mjs";
import { thirdPartyNotices } from "./notices.mjs";
import { buildProxy, saveCodeCache } from "./proxy-bundle.mjs";
import { rawImports } from "./raw-imports.mjs";

const root = path.resolve(import.meta.dirname, "..");
const launcher = path.join(root, "dist/holdfast.cjs");
const commands = path.join(root, "dist/commands");

async function commandEntryPoints() {
  const files = await readdir(path.join(root, "src/cli"));
  return files.filter((file) => file.endsWith(".ts") && file !== "proxy.ts").map((file) => `src/cli/${file}`);
}

/** To bash, the second line is a command that does nothing. To Node, it opens a comment. */
async function launcherBanner() {
  const [shebang, ...lines] = (await readFile(path.join(root, "src/launcher.sh"), "utf8")).split("\n");
  const script = lines.join("\n");
  if (script.includes("*/")) throw new Error("src/launcher.sh cannot hold */, which would end the comment around it");
  return `${shebang}\n":" /*\n${script}*/;`;
}

/** @satisfies {import("esbuild").BuildOptions} */
const options = {
  absWorkingDir: root,
  outExtension: { ".js": ".cjs" },
  bundle: true,
  platform: "node",
  target: "node20.19",
  format: "cjs",
  // A real `import()` would load Node's ES module machinery, and does not work under a code cache.
  supported: { "dynamic-import": false },
  minify: true,
  metafile: true,
  plugins: [rawImports, browserImports, grpcPatch, envoyDescriptorForEsbuild],
  logLevel: "warning",
};

const banner = { js: await launcherBanner() };
const built = await Promise.all([
  build({ ...options, entryPoints: ["src/main.ts"], outfile: launcher, banner }),
  build({ ...options, entryPoints: await commandEntryPoints(), outdir: commands }),
  buildProxy(options, commands),
]);
await chmod(launcher, 0o755);
if (!(await saveCodeCache(path.join(commands, "proxy.cjs")))) {
  console.error("Warning: no code cache was made, so `proxy` will start about 0.2 s later.");
}
const metafiles = built.map(({ metafile }) => metafile);
await writeFile(path.join(root, "dist/THIRD-PARTY-NOTICES.txt"), await thirdPartyNotices(root, metafiles));
