import type { ProtoJson } from "../../wire/envoy-schema.ts";
import type { HttpMatch, StringMatch } from "../config/schema/virtual-service.ts";

/** An empty match, or the expression `*`, asks only that the name be present. */
function valueMatch({ exact, prefix, regex }: StringMatch): ProtoJson {
  if (regex !== undefined && regex !== "*") return { string_match: { safe_regex: { regex } } };
  return exact === undefined && prefix === undefined ? { present_match: true } : { string_match: { exact, prefix } };
}

function namedMatches(matches: Readonly<Record<string, StringMatch | undefined>> = {}): ProtoJson[] {
  return Object.entries(matches).flatMap(([name, match]) => (match ? { name, ...valueMatch(match) } : []));
}

function inverted(match: ProtoJson): ProtoJson {
  return { ...match, invert_match: true, treat_missing_header_as_empty: !match.present_match };
}

function pathMatch({ exact, prefix = "/", regex }: StringMatch = {}): ProtoJson {
  if (exact !== undefined) return { path: exact };
  return regex === undefined ? { prefix } : { safe_regex: { regex } };
}

export function routeMatch(match: HttpMatch | undefined): ProtoJson {
  if (!match) return pathMatch();
  return {
    ...pathMatch(match.uri),
    case_sensitive: !match.ignoreUriCase,
    headers: [
      ...namedMatches(match.headers),
      ...namedMatches(match.withoutHeaders).map(inverted),
      ...namedMatches({ ":method": match.method, ":authority": match.authority, ":scheme": match.scheme }),
    ],
    query_parameters: namedMatches(match.queryParams),
  };
}
