# frozen_string_literal: true

require "ipaddr"

module StackprofRs
  module Dashboard
    # Admits a request if every address on its way is known. A visitor can add addresses, but cannot remove the one that
    # a proxy reports.
    class LocalRequests
      LOOPBACK = /\A(?:::1|(?:::ffff:)?127(?:\.\d{1,3}){3})\z/
      # Each proxy has its own name for the visitor's address: X-Real-IP, CF-Connecting-IPv6, X-Azure-ClientIP,
      # X-Envoy-External-Address, X-Original-Forwarded-For and many more.
      ADDRESS_HEADER = /\AHTTP_(?:.*_)?(?:(?:CLIENT|REAL|REMOTE|SOCKET|SOURCE|USER)?(?:IP(?:S|V4|V6)?|ADDR|ADDRESS)
                                          | FORWARDED | FOR)\z/x
      WITH_PORT = /\A(?:\[(.*)\]|([\d.]+))(?::\d+)?\z/

      class << self
        # What the request names on its way that is not loopback.
        def strangers(env)
          reported = env.keys.select { |name| ADDRESS_HEADER.match?(name.to_s.b) }.flat_map { listed_in(env[_1]) }
          [env["REMOTE_ADDR"].to_s.b, *reported].map { without_port(_1.strip) }.grep_v(LOOPBACK).uniq
        end

        # Nil unless the text is one address.
        def address(text)
          IPAddr.new(text).native if text.match?(/\A[\h:.]+\z/)
        rescue IPAddr::Error
          nil
        end

        private

        # Each entry is an address, or as in the Forwarded header, pairs such as `for="[::1]:80";proto=https`.
        def listed_in(header)
          header.to_s.b.split(",").flat_map { _1.include?("=") ? _1.scan(/for="?([^";]*)/i).flatten : _1 }
        end

        def without_port(text) = WITH_PORT.match(text)&.captures&.compact&.first || text
      end

      def initialize(also)
        @ranges = Array(also).map do |range|
          range.is_a?(IPAddr) ? range : IPAddr.new(range.to_s).native
        rescue IPAddr::Error
          raise ArgumentError, %(also must list addresses or ranges such as "172.17.0.0/16", not #{range.inspect})
        end
      end

      def call(request)
        addresses = LocalRequests.strangers(request.env).map { |text| LocalRequests.address(text) }
        addresses.all? { |address| address && @ranges.any? { _1.family == address.family && _1.include?(address) } }
      end
    end
  end
end
