import { Option } from "commander";

export function directoryOption(): Option {
  return new Option("--dir <directory>", "the directory that the agent was started in, where a host runs several");
}

/** The first format is the default. */
export function outputOption(...formats: [string, ...string[]]): Option {
  return new Option("-o, --output <format>", "the output format").choices(formats).default(formats[0]);
}

export function fileOption(): Option {
  const help = "read a saved dump, not the running sidecar: JSON or YAML, gzipped or not, - for standard input";
  return new Option("-f, --file <file>", `${help}; repeat it to add the JSON of Envoy's /clusters`)
    .argParser((file, earlier: string[] = []) => [...earlier, file])
    .conflicts("dir");
}
