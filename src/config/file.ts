import { readFileSync, statSync } from 'node:fs'
import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from 'yaml'
import { ConfigError } from '../base/errors.js'

export interface ConfigFile {
  data: unknown
  /** `file:line` of a setting, or of the nearest section around it. */
  locate(path: PropertyKey[]): string
  /** Variables that the file uses and the environment lacks, by `file:line`. */
  unset: { place: string; name: string }[]
}

const LARGEST_FILE = 2 ** 20

/** Reads YAML, expands `${VAR}` inside values, and remembers where everything stood. */
export function readConfigFile(file: string, env: NodeJS.ProcessEnv): ConfigFile {
  const lineCounter = new LineCounter()
  const at = (offset = 0): string => `${file}:${lineCounter.linePos(offset).line}`
  // The parser does not take a lone CR for a line break, and would read a whole file as its first comment.
  const text = readText(file).replace(/\r\n?/g, '\n')
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true, logLevel: 'error' })
  const [error] = document.errors
  if (error) {
    const fix = text.includes('\u00a0')
      ? 'The file has non-breaking spaces. Replace them with plain ones.'
      : 'Check the indentation, and put quotes around values with "{", "*" or ": " in them.'
    throw new ConfigError(`${at(error.pos[0])}: this is not valid YAML: ${error.message}. ${fix}`)
  }

  // Running on defaults would silently drop every rule that the file was meant to hold.
  if (!document.contents) throw new ConfigError(`${file}: the file has no settings. Add some, or leave out --config.`)

  const unset: ConfigFile['unset'] = []
  visit(document, {
    Pair(_, pair) {
      // A section whose lines are all commented out is simply absent.
      const empty = pair.value === null || (isScalar(pair.value) && pair.value.value === null)
      if (empty && /^(admin|store|shutdown|jwt|cors|defaults|routes)$/.test(String(pair.key))) return visit.REMOVE
      return undefined
    },
    Scalar(role, node) {
      if (role === 'key') return
      // As written: 007 or 1e3 may be a token or a prefix.
      if (typeof node.value === 'number') node.value = node.source
      if (typeof node.value !== 'string') return
      node.value = node.value.replace(/\$\{(\w+)(?::-([^}]*))?\}/g, (_, name: string, fallback?: string) => {
        if (env[name] === undefined && fallback === undefined) unset.push({ place: at(node.range?.[0]), name })
        return env[name] || fallback || ''
      })
    },
  })
  try {
    return {
      data: document.toJS({ maxAliasCount: 10_000 }) ?? {},
      unset,
      locate: (path) => at(offsetOf(document, path)),
    }
  } catch (cause) {
    throw new ConfigError(`${file}: ${(cause as Error).message}. Put quotes around a value that starts with "*".`)
  }
}

function readText(file: string): string {
  try {
    if (statSync(file).size > LARGEST_FILE) throw new Error('it is larger than 1MiB')
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file))
  } catch (error) {
    throw new ConfigError(`${file}: cannot be read as a UTF-8 config file: ${(error as Error).message}`)
  }
}

function offsetOf(document: Document, path: PropertyKey[]): number | undefined {
  let node: unknown = document.contents
  let offset = document.contents?.range?.[0]
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document)
    const pair = isMap(node) ? node.items.find((item) => String(item.key) === step) : undefined
    const start = pair?.key ?? (isSeq(node) ? node.items[Number(step)] : undefined)
    if (!isNode(start)) break
    offset = start.range?.[0]
    node = pair ? pair.value : start
  }
  return offset
}
