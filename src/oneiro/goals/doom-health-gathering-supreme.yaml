extends: doom-health-gathering
description: The same in a maze with poison.
env: doom:health_gathering_supreme
