"""The nouns: releases, records, Holds, findings, events and policy."""
