// Reads a JSON text of any length in pieces. It checks all of the grammar, but keeps only what lies on some given paths.

import { keysOf } from "./paths.ts";

/** A longer string keeps this many characters at each end, which is what `starts_with` and `ends_with` look at. */
const KEPT_AT_EACH_END = 10_000;
/** A list on a path keeps this many items, so that it is still seen to hold something. */
const KEPT_ITEMS = 100;
/** These two bound the memory that a text can take. No result comes near them. */
const DEEPEST = 10_000;
const LONGEST_WORD = 10_000;

/** After any white space: a mark, or a word, which must be a number, true, false or null. */
const TOKEN = /[ \t\r\n]*(?:([{}[\],:"])|([^{}[\],:" \t\r\n]*))/y;
const VALID_WORD = /^(?:true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?)$/;
/** Part of a string: plain characters (no quote, backslash or control character), and a limited number of whole escapes. */
const STRING_PART = /(?:[ !#-[\]-\uffff]+|\\["\\/bfnrt]|\\u[\da-fA-F]{4}){0,1000}/y;
const LONGEST_ESCAPE = String.raw`\u0000`.length;

/** An object or a list that has not been closed yet. */
interface Container {
  closer: "}" | "]" | undefined;
  /** Undefined if it lies on no path. */
  kept: object | undefined;
  /** What is left of each path that leads into it. */
  paths: string[][];
  /** The key, or the place in the list, of the member that is being read. */
  key: string | number;
}

interface Skimming {
  /** The innermost is last. The first stands for the text itself, whose one member is the document. */
  open: Container[];
  expects: "value" | "key" | ":" | "," | "nothing";
  /** The last token opened a container, which may therefore close at once. */
  hasJustOpened: boolean;
  /** The string that is being read, so far. */
  string: string | undefined;
  /** The end of the last piece, if that may be the start of a word or of an escape. */
  rest: string;
}

interface Skimmer {
  write(piece: string): void;
  /** The document, without what lies on none of the paths. Undefined if the text is not JSON. */
  end(): unknown;
}

export function startSkimming(paths: string[]): Skimmer {
  const holder: { document?: unknown } = {};
  const wanted = [["document"], ...paths.map((path) => ["document", ...keysOf(path)])];
  const skimming: Skimming = {
    open: [{ closer: undefined, kept: holder, paths: wanted, key: "document" }],
    expects: "value",
    hasJustOpened: false,
    string: undefined,
    rest: "",
  };
  let isValid = true;
  return {
    write(piece) {
      isValid &&= readPiece(skimming, piece);
    },
    end() {
      // The space ends a word that the text may end in.
      const isWhole = isValid && readPiece(skimming, " ") && skimming.expects === "nothing";
      return isWhole && skimming.string === undefined ? holder.document : undefined;
    },
  };
}

/** This and each function below that gives a boolean gives false if the text is not JSON. */
function readPiece(skimming: Skimming, piece: string): boolean {
  const text = skimming.rest + piece;
  let at = 0;
  while (at < text.length) {
    if (skimming.string === undefined) {
      TOKEN.lastIndex = at;
      const [token = "", mark, word = ""] = TOKEN.exec(text) ?? [];
      at += token.length;
      if (!mark && at === text.length) {
        skimming.rest = word;
        return word.length <= LONGEST_WORD;
      }
      if (!(mark ? takeMark(skimming, mark) : takeWord(skimming, word))) return false;
    } else if (text[at] === '"') {
      at++;
      if (!endString(skimming, skimming.string)) return false;
    } else {
      STRING_PART.lastIndex = at;
      const [part = ""] = STRING_PART.exec(text) ?? [];
      if (!part) break;
      at += part.length;
      skimming.string = shortened(skimming.string + (part.includes("\\") ? JSON.parse(`"${part}"`) : part));
    }
  }
  skimming.rest = text.slice(at);
  return skimming.rest.length < LONGEST_ESCAPE;
}

function shortened(text: string): string {
  return text.length > 2 * KEPT_AT_EACH_END ? text.slice(0, KEPT_AT_EACH_END) + text.slice(-KEPT_AT_EACH_END) : text;
}

function innermost({ open }: Skimming): Container {
  return open.at(-1) as Container;
}

function takeMark(skimming: Skimming, mark: string): boolean {
  const { expects, hasJustOpened, open } = skimming;
  const container = innermost(skimming);
  skimming.hasJustOpened = false;
  switch (mark) {
    case '"':
      skimming.string = "";
      return true;
    case "{":
    case "[":
      return openContainer(skimming, mark);
    case ":":
      skimming.expects = "value";
      return expects === ":";
    case ",":
      if (typeof container.key === "number") container.key++;
      skimming.expects = container.closer === "}" ? "key" : "value";
      return expects === ",";
    default:
      open.pop();
      endValue(skimming);
      return mark === container.closer && (expects === "," || hasJustOpened);
  }
}

function openContainer(skimming: Skimming, mark: "{" | "["): boolean {
  if (skimming.expects !== "value" || skimming.open.length > DEEPEST) return false;
  const outer = innermost(skimming);
  const paths = pathsOfMember(outer).map((keys) => keys.slice(1));
  // With no prototype, a key such as "__proto__" is like any other.
  const empty: object = mark === "{" ? Object.create(null) : [];
  keep(outer, empty);
  const kept = paths.length ? empty : undefined;
  skimming.open.push(mark === "{" ? { closer: "}", kept, paths, key: "" } : { closer: "]", kept, paths, key: 0 });
  skimming.expects = mark === "{" ? "key" : "value";
  skimming.hasJustOpened = true;
  return true;
}

function takeWord(skimming: Skimming, word: string): boolean {
  skimming.hasJustOpened = false;
  if (!VALID_WORD.test(word)) return false;
  return takeScalar(skimming, innermost(skimming).kept && JSON.parse(word));
}

function endString(skimming: Skimming, text: string): boolean {
  skimming.string = undefined;
  if (skimming.expects !== "key") return takeScalar(skimming, text);
  innermost(skimming).key = text;
  skimming.expects = ":";
  return true;
}

function takeScalar(skimming: Skimming, value: unknown): boolean {
  if (skimming.expects !== "value") return false;
  keep(innermost(skimming), value);
  endValue(skimming);
  return true;
}

function endValue(skimming: Skimming): void {
  skimming.expects = skimming.open.length > 1 ? "," : "nothing";
}

function pathsOfMember({ paths, key }: Container): string[][] {
  return paths.filter(([first]) => first === String(key));
}

function keep(container: Container, value: unknown): void {
  const { kept, key } = container;
  const isEarlyItem = typeof key === "number" && key < KEPT_ITEMS;
  if (kept && (isEarlyItem || pathsOfMember(container).length)) Reflect.set(kept, key, value);
}
