import type { IncomingMessage } from 'node:http'
import type { Socket } from 'node:net'
import type { Session } from '../http/exchange.js'

/** RFC 4559, section 6: these schemes sign in the connection, and later requests on it carry no credentials. */
const CONNECTION_SCHEME = /^(ntlm|negotiate|kerberos|nego2|pku2u)(\s|$)/i
/** The first message of a handshake is the same for every user. */
const NTLM_GREETING = /\sTlRMTVNTUAAB/
const CREDENTIAL_HEADER = /^(proxy-)?authorization$/i

export interface SignIn extends Session {
  /** The latest one on this connection. */
  credential: string
}

const signIns = new WeakMap<Socket, SignIn>()

/** Defined from the first request that tries to sign in the client's connection, until that connection closes. */
export function signInOf({ socket, rawHeaders }: IncomingMessage): SignIn | undefined {
  let signIn = signIns.get(socket)
  for (let i = 0; i < rawHeaders.length; i += 2) {
    const name = rawHeaders[i] as string
    const credential = rawHeaders[i + 1] as string
    if (name.length < 13 || !CONNECTION_SCHEME.test(credential) || !CREDENTIAL_HEADER.test(name)) continue
    signIn ??= {
      credential,
      whenClosed: (listener) => (socket.closed ? setImmediate(listener) : socket.once('close', listener)),
    }
    if (!NTLM_GREETING.test(credential)) signIn.credential = credential
    signIns.set(socket, signIn)
  }
  return signIn
}
