"""All that is known of what earlier releases stored. Each part turns it into today's form as it
is read, and no stored run or export is ever changed."""
