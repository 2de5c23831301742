import { METHODS } from 'node:http'
import { unescape as percentDecode } from 'node:querystring'
import { BadValue, didYouMean } from '../base/errors.js'

export interface Pattern {
  method: string | undefined
  /** Lower-case literals, and `:name` for a parameter. */
  segments: string[]
  /** With a final `*`: the text that the rest of the path starts with. */
  rest: string | undefined
  /** Matches a path only if it is spelled as the pattern is. */
  spelling: RegExp
  text: string
}

export function parsePattern(written: string): Pattern {
  const [, word, path] = /^(?:([a-z-]+|\*)\s+)?(\/\S*|\*)$/i.exec(written.trim()) ?? []
  if (!path) throw new BadValue('Write one method and a path, such as POST /accounts/:id/debit, or /api/* alone.')
  const method = word === '*' ? undefined : word?.toUpperCase()
  if (method && !METHODS.includes(method)) {
    throw new BadValue(`${method} is not an HTTP method. ${didYouMean(method, METHODS)}`)
  }
  if (/[?#;\\]/.test(path)) throw new BadValue('Only the path is matched. Leave out "?", "#", ";" and "\\".')
  if (/[{}<>]/.test(path)) throw new BadValue('Write a path parameter with a colon, such as /accounts/:id.')
  if (path.slice(0, -1).includes('*')) throw new BadValue('"*" can only end the path. Use :name for one segment.')

  const pieces = path.split('/')
  const rest = path.endsWith('*') ? (pieces.pop() as string).slice(0, -1) : undefined
  if (rest?.startsWith(':')) throw new BadValue('Put a slash between the parameter and "*".')
  const segments = pieces.filter(Boolean).map(parseSegment)
  const parameters = segments.filter((segment) => segment.startsWith(':'))
  if (new Set(parameters).size < parameters.length) throw new BadValue('Give each path parameter its own name.')
  const text = method ? `${method} ${path}` : path
  return { method, segments, rest: rest && parseSegment(rest), spelling: spellingOf(path), text }
}

function spellingOf(path: string): RegExp {
  const literal = path.replace(/[^\w/:*-]/g, '\\$&')
  return new RegExp(`^${literal.replace(/\/:[\w-]+/g, '/[^/]+').replace('*', '.*')}$`)
}

function parseSegment(segment: string): string {
  if (segment === '.' || segment === '..') throw new BadValue('Write the path without "." and ".." segments.')
  if (!segment.startsWith(':')) return percentDecode(segment).toLowerCase()
  if (!/^:[\w-]+$/.test(segment)) throw new BadValue(`A parameter is a whole segment, such as :id, not ${segment}.`)
  return segment
}
