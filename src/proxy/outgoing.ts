import type { IncomingMessage } from 'node:http'
import { endToEndFilter, headerValues, withoutHeader } from '../base/headers.js'
import { Problem } from '../base/problem.js'
import type { Outgoing } from '../http/exchange.js'
import type { Reply } from './reply.js'

// Node has answered Expect. CGI servers read "_" as "-", so neither spelling of the fence may come from a client.
const requestLines = endToEndFilter(['expect', 'oncegate-fence', 'oncegate_fence'])

/** Why the upstream could not be sent this request as it came. */
export function flawIn({ rawHeaders, headers, url = '' }: IncomingMessage): Problem | undefined {
  const flaw = (fix: string): Problem => new Problem('request-invalid', fix)
  if (headerValues(rawHeaders, 'host').length > 1) return flaw('Send one Host header.')
  if ((headers['transfer-encoding']?.toLowerCase() ?? 'chunked') !== 'chunked') {
    return flaw('Use no transfer coding but chunked. Compress with Content-Encoding instead.')
  }
  if (url[0] !== '/' && !/^(\*$|https?:\/\/)/.test(url)) return flaw('Start the request target with "/".')
  return undefined
}

export function toOutgoing({ req, route, peer, signIn }: Reply, body: Outgoing['body']): Outgoing {
  let headers = requestLines(req.rawHeaders)
  if (!route.forwardKey) headers = route.keyHeaders.reduce(withoutHeader, headers)
  const address = peer.startsWith('::ffff:') ? peer.slice(7) : peer
  const earlier = headerValues(headers, 'x-forwarded-for')
  if (earlier.length > 0) headers = withoutHeader(headers, 'x-forwarded-for')
  headers.push('X-Forwarded-For', earlier.length > 0 ? `${earlier.join(', ')}, ${address}` : address)
  // A hop before us knows better what the client asked for.
  if (headerValues(headers, 'x-forwarded-proto').length === 0) headers.push('X-Forwarded-Proto', 'http')
  const { host } = req.headers
  if (host && headerValues(headers, 'x-forwarded-host').length === 0) headers.push('X-Forwarded-Host', host)
  return {
    origin: route.upstream,
    method: req.method as string,
    target: req.url as string,
    headers,
    body,
    upgrade: undefined,
    session: signIn,
  }
}
