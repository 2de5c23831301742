import { unescape as percentDecode } from 'node:querystring'
import { type Address, formatAddress } from '../base/address.js'
import { BadValue } from '../base/errors.js'

export interface RedisLocation {
  kind: 'single' | 'cluster' | 'sentinel'
  tls: boolean
  nodes: Address[]
  db: number
  username?: string
  password?: string
  sentinel?: { name: string; sentinelUsername?: string; sentinelPassword?: string }
}

export type StoreLocation = RedisLocation | { kind: 'embedded'; folder: string }

function hostAndPort(text: string, defaultPort = Number.NaN): Address | undefined {
  const [, name, ipv6, digits] = /^(?:([\w.-]+)|\[([\da-f:.]+)\])(?::(\d+))?$/i.exec(text.trim()) ?? []
  const host = name ?? ipv6
  const port = digits ? Number(digits) : defaultPort
  return host && port <= 65_535 ? { host, port } : undefined
}

/** A port alone stays on loopback; `:8080` means every interface, as it does elsewhere. */
export function parseListen(written: string): Address {
  const text = written.trim()
  const address = hostAndPort(/^\d+$/.test(text) ? `127.0.0.1:${text}` : text.replace(/^:/, '0.0.0.0:'))
  if (!address) throw new BadValue('Write a host and a port, such as 127.0.0.1:8080 or 0.0.0.0:8080.')
  return address
}

export function parseHttpUrl(text: string): URL {
  const url = URL.parse(text)
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new BadValue('Write a URL that starts with http:// or https://, such as http://127.0.0.1:3000.')
  }
  return url
}

export function parseOrigin(text: string): string {
  const url = parseHttpUrl(text)
  if (url.href !== `${url.origin}/`) throw new BadValue(`Give only the scheme, host and port: ${url.origin}`)
  return url.origin
}

const REDIS_URL = /^redis(s?)(?:\+(cluster|sentinel))?:\/\/(?:([^:@/]*)(?::(.*))?@)?([^/?@]+)\/?([^?@]*)(?:\?(.*))?$/i
const STORE_FORMS =
  'Write file:FOLDER, redis://user:pass@host:6379/0, redis+cluster://host:port,host:port or ' +
  'redis+sentinel://host:port,host:port/NAME (rediss for TLS).'

export function parseStoreUrl(written: string): StoreLocation {
  const text = written.trim()
  const folder = /^file:(?:\/\/)?(.+)$/i.exec(text)?.[1]
  if (folder) return { kind: 'embedded', folder }

  const [, secure, mode, username, password, hosts, path = '', query] = REDIS_URL.exec(text) ?? []
  const kind = (mode?.toLowerCase() ?? 'single') as RedisLocation['kind']
  const nodes = hosts?.split(',').map((host) => hostAndPort(host, kind === 'sentinel' ? 26_379 : 6379))
  if (!nodes?.every((node) => node !== undefined) || (kind === 'single' && nodes.length > 1)) {
    throw new BadValue(STORE_FORMS)
  }
  if (username && password === undefined) throw new BadValue('Write the password after a colon: redis://:PASS@host.')

  const segments = path.split('/').filter(Boolean)
  const name = kind === 'sentinel' ? segments.shift() : undefined
  if (kind === 'sentinel' && !name) throw new BadValue("End the URL with the primary's name, such as /mymaster.")
  const db = segments.join('/') || '0'
  if (!/^\d+$/.test(db) || (kind === 'cluster' && db !== '0')) {
    throw new BadValue('The path of the URL is a database number, and a Cluster has only 0.')
  }
  const options = Object.fromEntries(new URLSearchParams(query))
  if (Object.keys(options).some((option) => !name || !/^sentinel(Username|Password)$/.test(option))) {
    throw new BadValue('The only URL options are sentinelUsername and sentinelPassword, on a Sentinel URL.')
  }
  return {
    kind,
    tls: Boolean(secure),
    nodes,
    db: Number(db),
    username: username ? percentDecode(username) : undefined,
    password: password ? percentDecode(password) : undefined,
    sentinel: name ? { ...options, name: percentDecode(name) } : undefined,
  }
}

/** For logs and terminals: without credentials. */
export function formatStore(location: StoreLocation): string {
  if (location.kind === 'embedded') return `file:${location.folder}`
  const { tls, kind, nodes, sentinel, db } = location
  const scheme = `redis${tls ? 's' : ''}${kind === 'single' ? '' : `+${kind}`}`
  return `${scheme}://${nodes.map(formatAddress).join(',')}${sentinel ? `/${sentinel.name}` : ''}${db ? `/${db}` : ''}`
}
