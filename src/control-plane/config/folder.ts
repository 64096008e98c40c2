import { readdirSync, realpathSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { describeError } from "../../base/errors.ts";
import { formatPlace, type Finding } from "./finding.ts";
import { DEFAULT_MESH_CONFIG, parseMeshConfig, type MeshConfig } from "./mesh-config.ts";
import { objectId, type Config, type LocatedObject } from "./objects.ts";
import { parseObjects } from "./parse-objects.ts";
import { TrackedFile } from "./tracked-file.ts";

export interface ConfigSource {
  readonly configDirectory: string;
  readonly meshConfigFile: string | undefined;
}

export interface Reading {
  readonly config: Config;
  readonly findings: readonly Finding[];
}

interface Listing {
  readonly files: string[];
  /** Real paths, so that a link to a parent is entered once. */
  readonly directories: Set<string>;
}

/** Hidden names are an editor's scratch files, version control, or the inner workings of a mounted ConfigMap. */
function list(directory: string, listing: Listing = { files: [], directories: new Set() }): Listing {
  const realPath = realpathSync(directory);
  if (listing.directories.has(realPath)) return listing;
  listing.directories.add(realPath);
  for (const name of readdirSync(directory).sort()) {
    if (name.startsWith(".")) continue;
    const path = join(directory, name);
    if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) list(path, listing);
    else if (/\.(ya?ml|json)$/i.test(name)) listing.files.push(path);
  }
  return listing;
}

/** The later of two objects with one name wins, as it would with `kubectl apply`. */
function indexObjects(objects: Iterable<LocatedObject>, findings: Finding[]): Map<string, LocatedObject> {
  const byId = new Map<string, LocatedObject>();
  for (const located of objects) {
    const id = objectId(located.object);
    const earlier = byId.get(id);
    if (earlier) {
      const message = `this replaces the one at ${formatPlace(earlier.locate([]))}. Rename or remove one of them.`;
      findings.push({ ...located.locate([]), level: "warning", message });
    }
    byId.set(id, located);
  }
  return byId;
}

/** The first stage: files in, valid objects out. Only files that changed are parsed again. */
export class ConfigFolder {
  /** The folder and those below it, as last read. */
  directories: readonly string[] = [];
  private files = new Map<string, TrackedFile<readonly LocatedObject[]>>();
  private readonly meshFile: TrackedFile<MeshConfig> | undefined;
  private readonly source: ConfigSource;

  constructor(source: ConfigSource) {
    this.source = source;
    if (source.meshConfigFile) this.meshFile = new TrackedFile(source.meshConfigFile, parseMeshConfig);
  }

  read(): Reading {
    const listingErrors = this.refreshFiles();
    this.meshFile?.refresh();
    const files = [...this.files.values()];
    const findings = [...listingErrors, ...[this.meshFile, ...files].flatMap((file) => file?.findings ?? [])];
    const objects = indexObjects(
      files.flatMap(({ content }) => content ?? []),
      findings,
    );
    return { config: { objects, meshConfig: this.meshFile?.content ?? DEFAULT_MESH_CONFIG }, findings };
  }

  /** A folder that cannot be listed is a fault and not a deletion, so its files stay in force. */
  private refreshFiles(): Finding[] {
    const { configDirectory, meshConfigFile } = this.source;
    try {
      const { files, directories } = list(configDirectory);
      const paths = files.filter((path) => !meshConfigFile || resolve(path) !== resolve(meshConfigFile));
      this.files = new Map(paths.map((path) => [path, this.files.get(path) ?? new TrackedFile(path, parseObjects)]));
      this.directories = [...directories];
    } catch (error) {
      const message = `cannot list it (${describeError(error)}). Give --config-dir a folder of YAML files.`;
      return [{ file: configDirectory, level: "error", message }];
    }
    for (const file of this.files.values()) file.refresh();
    return [];
  }
}
