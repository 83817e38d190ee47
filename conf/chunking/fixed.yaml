method: fixed
