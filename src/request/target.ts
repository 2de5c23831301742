import { unescape as percentDecode } from 'node:querystring'

export interface Target {
  path: string
  query: string
}

/** RFC 9112, section 3.2: the absolute form has a scheme and a host before the path. */
export function splitTarget(target: string): Target {
  const local = target[0] === '/' ? target : target.replace(/^[a-z][a-z\d+.-]*:\/\/[^/?#]*\/?/i, '/')
  const mark = local.indexOf('?')
  return mark < 0 ? { path: local, query: '' } : { path: local.slice(0, mark), query: local.slice(mark + 1) }
}

/** Header and target text has one byte in each character. */
export function utf8(bytes: string): string {
  return /[\x80-\xff]/.test(bytes) ? Buffer.from(bytes, 'latin1').toString() : bytes
}

const SPELLED_ODDLY = /[%\\;#\x80-\xff]|\/\./

/** Whether every server would read this path the same way. */
export function isPlainPath(path: string): boolean {
  return !SPELLED_ODDLY.test(path) && !path.includes('//')
}

/**
 * The segments that servers may see in a path, the most lenient reading first. They disagree on whether
 * `%2F` and `\` separate segments, on `;parameters` and on dot segments, so each choice gives a reading.
 */
export function pathReadings(path: string): string[][] {
  if (!SPELLED_ODDLY.test(path)) return [path.split('/').filter(Boolean)]
  const text = utf8(path.replace(/#.*/s, ''))
  const splits = [percentDecode(text).split(/[/\\]/), text.split('/').map((segment) => percentDecode(segment))]
  return splits
    .flatMap((segments) => [segments.map((segment) => segment.replace(/;.*/s, '')), segments])
    .flatMap((segments) => [withoutDots(segments.filter(Boolean)), withoutDots(segments), segments])
    .map((segments) => segments.filter(Boolean))
}

// RFC 3986, section 5.2.4
function withoutDots(segments: string[]): string[] {
  const kept: string[] = []
  for (const segment of segments) {
    if (segment === '..') kept.pop()
    else if (segment !== '.') kept.push(segment)
  }
  return kept
}
