import type { Address } from '../../base/address.js'
import type { RedisLocation } from '../../config/types.js'
import type { StoreEvents } from '../backend.js'
import { connect } from './connect.js'

/** Subscribes to announcements on a connection of its own. Returns the function that stops it. */
export function listen(
  location: RedisLocation,
  address: Address,
  channel: string,
  timeout: number,
  events: StoreEvents,
): () => void {
  const client = connect(location, address, timeout)
  client.on('error', () => {})
  client.on('message', (_, text) => events.message?.(text))
  client.on('ready', () => {
    client.subscribe(channel).catch((error: Error) => {
      events.warning(`cannot subscribe to ${channel}, so waiting requests poll: ${error.message}`)
    })
  })
  // A socket that is only listened to would never notice that its server has gone silent.
  const timer = setInterval(() => client.ping().catch(() => {}), 1000).unref()
  return () => {
    clearInterval(timer)
    client.disconnect()
  }
}
