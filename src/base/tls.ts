import { isIP } from 'node:net'

/** The name to send in a TLS handshake (SNI). RFC 6066 forbids an IP address there. IPv6 may be in a URL's brackets. */
export function serverNameOf(host: string): string | undefined {
  return host.startsWith('[') || isIP(host) ? undefined : host
}
