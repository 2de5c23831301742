import { digest } from '../base/digest.js'
import { headerValues } from '../base/headers.js'
import type { Route } from '../config/types.js'
import { mediaType } from './body.js'
import { parseForm } from './form.js'
import type { RequestView } from './view.js'

// Fingerprints are stored. A change here makes retries look like other requests.

export function fingerprintOf(view: RequestView, key: string): string {
  const { route, method } = view
  const query =
    view.query && !ignores(route, 'query')
      ? parseForm(view.query, { find: [], ignore: route.ignored.query }).canonical
      : ''
  const type = ignores(route, 'header.content-type') ? '' : mediaType(contentTypeOf(view))
  const body = ignores(route, 'body') ? '' : view.body?.identity
  return digest(`${key}\n${method}\n${pathOf(view)}\n${query?.length}:${query}\n${type}\n${body}`)
}

/** With two Content-Type lines nobody knows which one the upstream reads, so the body counts as bytes. */
export function contentTypeOf({ headers }: RequestView): string {
  const lines = headerValues(headers, 'content-type')
  return lines.length > 1 && new Set(lines).size > 1 ? `(${lines.map(mediaType).join()})` : (lines[0] ?? '')
}

export function ignores(route: Route, text: string): boolean {
  return route.ignore.length > 0 && route.ignore.some((selector) => selector.text.toLowerCase() === text)
}

/** The path as sent, less the segments that the route ignores. */
export function pathOf({ route, path, segments }: RequestView): string {
  if (route.ignore.length === 0) return path
  const ignored = route.ignored.path.map((name) => route.pattern?.segments.indexOf(`:${name}`) ?? -1)
  if (!ignored.some((position) => position >= 0)) return path
  return JSON.stringify(segments.map((segment, position) => (ignored.includes(position) ? null : segment)))
}
